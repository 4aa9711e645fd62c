#include "registry/read/explain.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/base/strings.h"
#include "registry/dialects/dialect.h"
#include "registry/format/traffic.h"

namespace podreg::internal {
namespace {

std::string WhyNotLive(const Entry& entry, const Liveness& liveness) {
  const EntryFaults none;
  const EntryFaults& faults = entry.faults ? *entry.faults : none;
  if (!faults.malformed.empty()) return faults.malformed;
  std::string of_pod = faults.stopped;
  if (of_pod.empty() && !entry.ready && !liveness.include_not_ready)
    of_pod = Cat("the pod is not Ready", entry.facts.unless_live == Standing::kSilent
                                             ? ", as its kubelet has stopped reporting"
                                             : "");
  if (!faults.cordon.empty() && !liveness.include_cordoned) {
    return Cat("it is cordoned: ", faults.cordon, of_pod.empty() ? "" : "; ", of_pod);
  }
  return of_pod.empty() ? faults.unserved : of_pod;
}

// For the entries of one state.
class Explainer {
 public:
  Explainer(const StatePtr& state, const RegistryOptions& options)
      : liveness_{options.include_not_ready, options.include_cordoned, options.dialects},
        state_(*state) {
    ForEachLiveNode(state_, liveness_, [&](const Claim& claim) {
      std::vector<std::string> ignored;
      const Traffic traffic = ReadTraffic(claim, ignored);
      if (traffic.share.percent.value_or(0) == 0 || traffic.weight == 0) return;
      const std::pair stated(traffic.share.percent.value_or(0), claim.entry->pod());
      auto& smallest = smallest_shares_.try_emplace(claim.entry->version, stated).first->second;
      smallest = std::min(smallest, stated);
    });
  }

  Explanation Explain(const EntryPtr& entry) const {
    const std::string_view dialect = FormatOf(entry->dialect).name();
    Explanation explanation{.service = std::string(entry->name()),
                            .namespace_name = std::string(entry->namespace_name()),
                            .pod = std::string(entry->pod()),
                            .dialect = std::string(dialect)};
    explanation.reason = std::ranges::count(liveness_.dialects, entry->dialect) > 0
                             ? WhyNotLive(*entry, liveness_)
                             : Cat("this registry does not read the ", dialect, " dialect");
    if (explanation.reason.empty()) ExplainLive(entry, explanation);
    for (const EntryNode& node : entry->nodes) explanation.addresses.emplace_back(node.address());
    return explanation;
  }

 private:
  void ExplainLive(const EntryPtr& entry, Explanation& out) const {
    out.reason = entry->ready ? "Running and Ready" : "Running";
    std::optional<double> share;
    std::vector<std::string> problems;
    for (const EntryNode& node : entry->nodes) {
      share = ReadTraffic({entry, &node}, problems).share.percent;
      const Claim& winner = *WinnerAgainst({entry, &node}, state_, liveness_);
      if (winner.entry->pod() == entry->pod() || winner.node->address() == node.address()) {
        out.live = true;
      } else {
        out.reason += Cat("; its node ", Quote(node.id()), " is hidden by pod ", out.namespace_name,
                          "/", winner.entry->pod(), ", which announces the same id");
      }
    }
    const auto smallest = smallest_shares_.find(entry->version);
    if (share && smallest != smallest_shares_.end() && smallest->second.first < *share) {
      out.reason += Cat("; its podreg.share is ", *share,
                        ", but the smallest of its version counts: ", smallest->second.first,
                        ", of pod ", out.namespace_name, "/", smallest->second.second);
    }
    if (entry->faults && !entry->faults->warning.empty())
      problems.push_back(entry->faults->warning);
    std::set<std::string_view> said;
    for (const std::string& problem : problems) {
      if (said.insert(problem).second) out.reason += "; " + problem;
    }
  }

  const Liveness liveness_;
  const ServiceState& state_;
  // Those that the plan goes by, by version, with a pod that states each.
  std::map<std::string_view, std::pair<double, std::string_view>> smallest_shares_;
};

}  // namespace

std::vector<Explanation> Explain(std::span<const StatePtr> watched,
                                 std::span<const StatePtr> surveyed, std::string_view service,
                                 const RegistryOptions& options) {
  std::vector<Explanation> entries;
  std::set<std::tuple<std::string_view, std::string_view, Dialect>> watched_origins;
  for (const bool in_view : {true, false}) {
    for (const StatePtr& state : in_view ? watched : surveyed) {
      std::optional<Explainer> explainer;
      ForEachEntry(*state, [&](const EntryPtr& entry) {
        if (in_view) watched_origins.insert(entry->origin());
        if (!in_view && watched_origins.contains(entry->origin())) return;
        // Another name can give the same key.
        const bool unreadable = entry->faults && !entry->faults->readable;
        if (!service.empty() && entry->name() != service && !unreadable) return;
        if (!explainer) explainer.emplace(state, options);
        entries.push_back(explainer->Explain(entry));
      });
    }
  }
  std::ranges::sort(entries, {}, [](const Explanation& entry) {
    return std::tie(entry.namespace_name, entry.pod, entry.dialect, entry.service);
  });
  return entries;
}

}  // namespace podreg::internal
