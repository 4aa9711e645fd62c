#include "registry/balance/rules.h"

#include <algorithm>
#include <cmath>

#include "client/base/status.h"
#include "registry/balance/ports.h"
#include "registry/balance/shares.h"

namespace podreg::internal {
namespace {

// How far above the mean a node's load may go, so that calls stay in their zone.
constexpr double kZoneHeadroom = 1.2;

// Takes the classes that get no calls out of the others, and notes why.
class Sieve {
 public:
  Sieve(const Fleet& fleet, ClassPlan& plan) : plan_(plan) {
    rest.reserve(fleet.classes().size());
    for (const auto& [nodes, tally] : fleet.classes()) {
      rest.push_back({&nodes, fleet.ShareOf(nodes.version(), nodes.share), tally.count,
                      tally.by_creation.begin()->first, tally.by_port.begin()->first,
                      nodes.weight});
    }
  }

  bool Has(const auto& test) const {
    return std::ranges::any_of(rest,
                               [&](const auto& one) { return std::invoke(test, *one.nodes); });
  }

  void Drop(Exclusion reason, const auto& unwanted) {
    std::erase_if(rest, [&](const PlannedClass& one) {
      const bool drops = std::invoke(unwanted, *one.nodes);
      if (drops) plan_.left_out.emplace_back(one, reason);
      return drops;
    });
  }

  void DropUnlessAll(Exclusion reason, const auto& unwanted) {
    if (Has(std::not_fn(unwanted))) Drop(reason, unwanted);
  }

  PlannedClasses rest;

 private:
  ClassPlan& plan_;
};

// An error says why no class is left.
absl::Status Sift(const Fleet& fleet, Sieve& sieve) {
  PODREG_RETURN_IF_ERROR(fleet.home.status());
  const auto& [service, filter] = fleet.target();
  const ServiceSums sums = fleet.Sums();
  const auto has = [&, &name = service](std::string_view what) {
    return Cat("the service ", Quote(name), " has ", what);
  };
  sieve.Drop(Exclusion::kNotLive, [&](const NodeClass& one) {
    return one.standing == Standing::kSilent && !sums.is_mostly_silent;
  });
  if (sieve.rest.empty() && !sums.has_live_node) {
    const std::string where = fleet.home->empty() ? "" : " in namespace " + Printable(*fleet.home);
    return absl::NotFoundError(has("no live node" + where));
  }
  if (sieve.rest.empty()) {
    return absl::FailedPreconditionError(has("live nodes, but none matches the filters"));
  }
  if (!filter.metadata.contains("family")) {
    sieve.DropUnlessAll(Exclusion::kSecondFamily, &NodeClass::second_family);
  }
  const auto is_not_tcp = [](const NodeClass& one) { return one.port.other_transport; };
  sieve.DropUnlessAll(Exclusion::kOtherTransport, is_not_tcp);
  if (!NamesAPort(filter) && !filter.metadata.contains("transport") && sieve.Has(is_not_tcp)) {
    sieve.Drop(Exclusion::kOtherTransport, is_not_tcp);
    return Invalid(has("no TCP port; to call another, name it with port=NAME or port=NUMBER"));
  }
  sieve.Drop(Exclusion::kAtZero, [&](const NodeClass& one) {
    const Share share = fleet.ShareOf(one.version(), one.share);
    return share.at_zero() &&
           !(share.source == Share::Source::kAborted ? sums.all_pods_are_aborted
                                                     : sums.all_pods_are_at_zero);
  });
  if (sieve.rest.empty()) {
    return absl::FailedPreconditionError(
        has("no node for these calls but those at the share 0, which get none while it has other "
            "pods; podreg explain shows those"));
  }
  if (!NamesAPort(filter)) {
    const std::set<const NodeClass*> chosen = ChoosePort(sieve.rest, fleet.policy()->port);
    const absl::Status unclear =
        chosen.empty() ? AskForAPort(sieve.rest, service) : absl::OkStatus();
    sieve.Drop(Exclusion::kOtherPort, [&](const NodeClass& one) { return !chosen.contains(&one); });
    PODREG_RETURN_IF_ERROR(unclear);
  }
  sieve.DropUnlessAll(Exclusion::kNotLive,
                      [](const NodeClass& one) { return one.standing == Standing::kDraining; });
  sieve.DropUnlessAll(Exclusion::kWeightZero, [](const NodeClass& one) { return one.weight == 0; });
  sieve.DropUnlessAll(Exclusion::kEjected, &NodeClass::ejected);
  return absl::OkStatus();
}

Zoning ZoningOf(const std::map<std::string_view, double>& weights, std::string_view near,
                ZonePolicy policy) {
  if (near.empty()) return Zoning::kCallerHasNone;
  if (policy == ZonePolicy::kOff) return Zoning::kOff;
  if (weights.contains("")) return Zoning::kSomeNodeHasNone;
  return weights.contains(near) ? Zoning::kApplies : Zoning::kNoNodeIsNear;
}

// Lowers the weights of the nodes that warm up, but not so far that the warmest get more than
// `max_load` times their part, as the last old pod of a rolling update would.
void WarmUp(PlannedClasses& classes, double max_load) {
  double whole = 0;
  double warm = 0;
  double warmest = 0;
  for (const PlannedClass& one : classes) {
    whole += one.weight * static_cast<double>(one.count);
    warm += one.weight * static_cast<double>(one.count) * one.nodes->warmth;
    warmest = std::max(warmest, one.nodes->warmth);
  }
  const double lacking = (warmest * whole / max_load) - warm;
  const double lift = lacking > 1e-9 * whole ? lacking / ((warmest * whole) - warm) : 0;
  for (PlannedClass& one : classes) one.weight *= std::lerp(one.nodes->warmth, warmest, lift);
}

// Gives each node its part of the group's calls.
void Divide(ClassGroup& group, std::string_view near, const Policy& policy) {
  for (PlannedClass& one : group.classes) {
    // It is here only because every node has the weight 0.
    if (one.weight == 0) one.weight = 1;
  }
  WarmUp(group.classes, policy.max_load);
  std::map<std::string_view, double> weights;
  double total = 0;
  for (const PlannedClass& one : group.classes) {
    weights[one.nodes->zone] += one.weight * static_cast<double>(one.count);
    total += one.weight * static_cast<double>(one.count);
  }
  group.zoning = ZoningOf(weights, near, policy.zones);
  if (group.zoning != Zoning::kApplies) {
    for (PlannedClass& one : group.classes) one.part = one.weight / total;
    return;
  }
  const auto room = [&](std::string_view zone) {
    return kZoneHeadroom * static_cast<double>(weights.size()) * (weights[zone] / total);
  };
  const auto spare = [&](std::string_view zone) { return std::max(room(zone) - 1, 0.0); };
  double all_spare = 0;
  for (const auto& [zone, weight] : weights) all_spare += spare(zone);
  // A room of exactly 1 must send nothing away.
  group.kept_near = room(near) > 1 - 1e-9 || policy.zones == ZonePolicy::kStrict ? 1 : room(near);
  for (PlannedClass& one : group.classes) {
    const std::string_view zone = one.nodes->zone;
    const double of_zone =
        zone == near ? group.kept_near : (1 - group.kept_near) * spare(zone) / all_spare;
    one.part = of_zone * (one.weight / weights[zone]);
  }
}

// Of the largest version, that with the largest part. Between equals, one that is set wins.
CallPolicy PolicyOfLargest(const std::vector<ClassGroup>& groups) {
  std::map<std::string_view, double> versions;
  std::map<std::pair<std::string_view, CallPolicy>, double> parts;
  for (const ClassGroup& group : groups) {
    for (const PlannedClass& one : group.classes) {
      const double part = group.share * one.part * static_cast<double>(one.count);
      versions[one.nodes->version()] += part;
      parts[{one.nodes->version(), one.nodes->policy}] += part;
    }
  }
  const auto rank = [&](const auto& part) {
    const auto& [version, policy] = part.first;
    return std::tuple(std::llround(versions[version] * 1e9), std::llround(part.second * 1e9),
                      policy != CallPolicy());
  };
  return std::ranges::max_element(parts, {}, rank)->first.second;
}

}  // namespace

ClassPlan ApplyRules(const Fleet& fleet, std::string_view zone) {
  ClassPlan plan;
  Sieve sieve(fleet, plan);
  plan.why_empty = Sift(fleet, sieve);
  if (!plan.why_empty.ok()) return plan;
  const Policy& policy = *fleet.policy();
  plan.groups = DivideAmongGroups(sieve.rest, policy.max_load);
  for (ClassGroup& group : plan.groups) Divide(group, fleet.ZoneFor(zone), policy);
  const CallPolicy of_pods = PolicyOfLargest(plan.groups);
  plan.policy = {.retries = policy.retries.value_or(of_pods.retries),
                 .retry_on = policy.retry_on.value_or(of_pods.retry_on),
                 .eject_percent = policy.eject_percent.value_or(of_pods.eject_percent)};
  return plan;
}

}  // namespace podreg::internal
