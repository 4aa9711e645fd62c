#include "registry/balance/reasons.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

bool Differ(double a, double b) { return Percent(a) != Percent(b); }

std::string OfStatedShare(const ClassGroup& group, const PlannedClass& one) {
  const double own = one.nodes->share.value_or(0) / 100;
  std::string text = Cat("its share is ", Percent(group.asked));
  if (own != group.asked) text += ", the smallest in its version";
  if (!Differ(group.due, group.asked)) return text;
  return Cat(text,
             group.due < group.asked ? ", scaled to " : ", and with an even part of the rest ",
             Percent(group.due));
}

std::string OfShare(const ClassGroup& group, const PlannedClass& one, const ClassPlan& plan,
                    const Target& target) {
  const std::string rest = Cat("the rest, ", Percent(group.due));
  if (plan.groups.size() == 1 && group.role == Role::kNoShare) return "";
  if (plan.groups.size() == 1 && !target.filter.version.empty())
    return "the target names its version";
  switch (group.role) {
    case Role::kStatesShare: return OfStatedShare(group, one);
    case Role::kStandsBy: return "its share cannot be read";
    case Role::kNoShare: return "nodes with no share get " + rest;
    case Role::kLeftOver:
      return Cat("its share of ", Percent(group.asked),
                 " is left over, as every node has one and these are the oldest, so they get ",
                 rest);
    case Role::kUnreadable:
      return "its share cannot be read, but no node is without one, so these get " + rest;
    case Role::kAllAtZero: return "every pod is at the share 0, so they take the calls";
  }
  return "";
}

std::string OfLoad(const ClassGroup& group, const ClassPlan& plan) {
  if (group.share == 0) return "it stands by";
  if (group.share > group.due) {
    return Cat("the largest group takes what others cannot carry, and so gets ",
               Percent(group.share));
  }
  if (group.share == group.due) return "";
  return Cat("the load limit cuts that to ", Percent(group.share), ", for a group of ", group.count,
             " beside one of ",
             std::ranges::max_element(plan.groups, {}, &ClassGroup::count)->count);
}

std::string OfZone(const ClassGroup& group, const PlannedClass& one, std::string_view near) {
  switch (group.zoning) {
    case Zoning::kCallerHasNone: return "";
    case Zoning::kSomeNodeHasNone: return "zones do not apply, as some node of its group has none";
    case Zoning::kNoNodeIsNear: return Cat("none is in zone ", near);
    case Zoning::kApplies: break;
  }
  if (one.nodes->zone != near) {
    return one.part > 0 ? Cat("takes what zone ", near, " has no room for")
                        : Cat("stands by for zone ", near);
  }
  return Cat("in zone ", near,
             group.kept_near < 1 ? ", which has room for " + Percent(group.kept_near) : "");
}

const char* OfStanding(Standing standing) {
  if (standing == Standing::kSilent) return "not Ready, but the kubelets of most pods are silent";
  return standing == Standing::kDraining ? "terminating, but it serves and no node is live" : "";
}

}  // namespace

std::string Percent(double part) { return absl::StrFormat("%.4g%%", part * 100); }

std::vector<std::string> ReasonsFor(const ClassGroup& group, const ClassPlan& plan,
                                    const Target& target, std::string_view zone) {
  // The nodes that divide one part by their weights.
  const auto pool = [&](const PlannedClass& one) {
    return group.zoning == Zoning::kApplies ? one.nodes->zone : "";
  };
  std::map<std::string_view, double> weights;
  for (const PlannedClass& one : group.classes)
    weights[pool(one)] += one.weight * static_cast<double>(one.count);
  const std::string of_load = OfLoad(group, plan);
  std::vector<std::string> reasons;
  for (const PlannedClass& one : group.classes) {
    std::vector<std::string> parts{OfStanding(one.nodes->standing),
                                   OfShare(group, one, plan, target), of_load};
    if (group.share > 0) parts.push_back(OfZone(group, one, zone));
    if (group.PriorityOf(one) == 0) {
      parts.push_back(one.nodes->weight == 0
                          ? "every node has the weight 0, so all take calls"
                          : Cat("weight ", one.weight, " of ", weights[pool(one)]));
    }
    std::erase(parts, "");
    reasons.push_back(absl::StrJoin(parts, "; "));
  }
  return reasons;
}

std::string ReasonFor(Exclusion exclusion, const ClassPlan& plan) {
  switch (exclusion) {
    case Exclusion::kNotLive: return "left out: not live";
    case Exclusion::kOtherTransport: return "left out: not a TCP port";
    case Exclusion::kSecondFamily: return "left out: its pod counts once, at its IPv4 address";
    case Exclusion::kAtZero: return "left out: its share is 0, and another pod's is not";
    case Exclusion::kOtherPort:
      return plan.groups.empty() ? "left out: the target must name a port"
                                 : "left out: calls that name no port go to another";
    case Exclusion::kWeightZero: return "left out: weight 0";
    case Exclusion::kEjected: return "left out: ejected";
  }
  return "";
}

}  // namespace podreg::internal
