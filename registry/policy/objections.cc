#include "registry/policy/objections.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "client/base/strings.h"
#include "registry/format/values.h"

namespace podreg::internal {
namespace {

Policy::Names VersionsNamedBy(const PolicyChange& change) {
  Policy::Names named;
  if (const auto* abort = std::get_if<AbortVersion>(&change)) named.insert(abort->version);
  if (const auto* promote = std::get_if<PromoteVersion>(&change)) named.insert(promote->version);
  if (const auto* split = std::get_if<SplitCalls>(&change)) {
    for (const auto& [version, share] : split->shares) named.insert(version);
  }
  return named;
}

std::string Listed(const Policy::Names& versions) {
  const auto quote = [](std::string* out, const std::string& version) { *out += Quote(version); };
  return Cat(versions.size() == 1 ? "version " : "versions ",
             Printable(absl::StrJoin(versions, ", ", quote), 200));
}

// A mistyped name, or a forgotten namespace, must not look like a success.
std::string OfNames(const Proposal& proposal) {
  const Policy::Names& present = proposal.pods.versions();
  if (present.empty() && proposal.before.holder.empty())
    return "it has no pod and no policy; check the name, namespace, dialect and backend";
  for (const std::string& version : VersionsNamedBy(proposal.change)) {
    std::optional<std::string> meant = VersionSpelledAs(version, present);
    if (!meant) meant = VersionShortenedTo(version, present);
    if (meant)
      return Cat("no pod has the version ", Quote(version), ", but some have ", Quote(*meant));
  }
  return "";
}

std::string OfLiveNodes(const Proposal& proposal) {
  const auto serving = [&](const Policy& policy, const auto& test) {
    return std::ranges::any_of(proposal.pods.Under(policy),
                               [&](const auto& one) { return one.serves && test(one); });
  };
  if (const auto* promote = std::get_if<PromoteVersion>(&proposal.change);
      promote != nullptr &&
      !serving(proposal.after, [&](const auto& one) { return one.version == promote->version; })) {
    return Cat("version ", Quote(promote->version), " has no live node");
  }
  const std::vector<PodsByVersion::Kind> kinds = proposal.pods.Under(proposal.after);
  const auto is_at_zero = [](const auto& one) { return one.share.at_zero(); };
  const bool all_at_zero = std::ranges::all_of(kinds, is_at_zero);
  // A retired version may have served all along under its pods' own 0.
  const auto takes_calls = [&](const auto& one) {
    return !one.share.at_zero() || (all_at_zero && one.share.source == Share::Source::kPod &&
                                    proposal.after.retired.contains(one.version));
  };
  const bool is_setting = std::holds_alternative<SetPolicyKeys>(proposal.change);
  if (!serving(proposal.after, is_at_zero) || serving(proposal.after, takes_calls) ||
      (is_setting && !serving(proposal.before, std::not_fn(is_at_zero)))) {
    return "";
  }
  if (!all_at_zero) return "that leaves no live node to take the calls, so they would fail";
  return "that leaves no live node above the share 0, so pods at 0 would take the calls; first "
         "give another version a share, or bring one up, as with kubectl rollout undo";
}

Plan PlanUnder(const Policy& policy, const Snapshot& snapshot, const Filter& filter = {}) {
  return MakePlan(SnapshotControl::Under(snapshot, std::make_shared<const Policy>(policy)),
                  {.filter = filter});
}

// Where callers must name a port, any one of them shows how the calls are divided.
Filter AnyPortFor(const Plan& plan) {
  if (!absl::IsInvalidArgument(plan.why_empty) || plan.left_out.empty()) return {};
  const Node& node = *plan.left_out.back().node;
  for (const char* key : {"port", "protocol"}) {
    if (node.metadata.contains(key)) return {.metadata = {{key, node.metadata.at(key)}}};
  }
  return {.metadata = {{"port", Cat(node.port())}}};
}

Policy::Names VersionsOf(const PlanGroup& group) {
  Policy::Names versions;
  for (const PlannedNode& node : group.nodes) versions.insert(node.version->version);
  return versions;
}

// A cut that was there before, of a version that the change does not name, is not the change's.
std::string OfLoad(const Proposal& proposal, const Plan& before, const Plan& after) {
  const Policy::Names named = VersionsNamedBy(proposal.change);
  for (const PlanGroup& group : after.groups) {
    const Policy::Names versions = VersionsOf(group);
    const auto is_named = [&](const std::string& version) { return named.contains(version); };
    const auto was_cut = [&](const PlanGroup& old) {
      return IsCut(old) && VersionsOf(old) == versions;
    };
    if (!IsCut(group) ||
        (std::ranges::none_of(versions, is_named) && std::ranges::any_of(before.groups, was_cut)))
      continue;
    return DescribeCut(group, after);
  }
  return "";
}

// To take calls away is a way out of trouble, which the load limit must not bar.
bool GivesCalls(const PolicyChange& change) {
  const auto* split = std::get_if<SplitCalls>(&change);
  if (split == nullptr) return std::holds_alternative<PromoteVersion>(change);
  return std::ranges::any_of(split->shares, [](const auto& one) { return one.second > 0; });
}

std::string OfPlans(const Proposal& proposal) {
  const Plan before = PlanUnder(proposal.before, proposal.snapshot);
  const Plan after = PlanUnder(proposal.after, proposal.snapshot);
  if (!before.groups.empty() && after.groups.empty())
    return Cat("the calls would fail: ", after.why_empty.message());
  if (!GivesCalls(proposal.change)) return "";
  const Filter port = AnyPortFor(after);
  return OfLoad(proposal, PlanUnder(proposal.before, proposal.snapshot, port),
                PlanUnder(proposal.after, proposal.snapshot, port));
}

}  // namespace

Plan PlanAtAnyPort(const Policy& policy, const Snapshot& snapshot) {
  const Plan plan = PlanUnder(policy, snapshot);
  const Filter port = AnyPortFor(plan);
  return port == Filter() ? plan : PlanUnder(policy, snapshot, port);
}

bool IsCut(const PlanGroup& group) { return group.share < group.due - 1e-9; }

std::string DescribeCut(const PlanGroup& group, const Plan& plan) {
  const auto size = [](const PlanGroup& one) { return one.nodes.size(); };
  const size_t largest = size(*std::ranges::max_element(plan.groups, {}, size));
  const double needed =
      std::ceil((group.due * static_cast<double>(largest) / plan.service_policy.max_load) - 1e-9);
  return Cat("the load limit would cut ", Listed(VersionsOf(group)), " from ", Percent(group.due),
             " to ", Percent(group.share), "; beside a group of ", largest,
             " nodes that part needs ", needed, " replicas, and it has ", size(group));
}

std::string ObjectionTo(const Proposal& proposal) {
  for (const auto check : {OfNames, OfLiveNodes, OfPlans}) {
    if (std::string objection = check(proposal); !objection.empty()) return objection;
  }
  return "";
}

}  // namespace podreg::internal
