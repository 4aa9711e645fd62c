#include "registry/balance/shares.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace podreg::internal {
namespace {

using Groups = std::vector<ClassGroup>;

void Join(const PlannedClass& one, ClassGroup& group) {
  group.classes.push_back(one);
  group.count += one.count;
}

// A version's classes come in the order of their shares, so the smallest counts.
Groups Group(const PlannedClasses& classes) {
  Groups groups;
  ClassGroup base{.role = classes.front().share.at_zero() ? Role::kAllAtZero : Role::kNoShare};
  for (const PlannedClass& one : classes) {
    const NodeClass& nodes = *one.nodes;
    if (one.share.at_zero() || (!one.share.percent && !one.share.stands_by)) {
      Join(one, base);
      continue;
    }
    const Role role = one.share.percent ? Role::kStatesShare : Role::kStandsBy;
    if (groups.empty() || groups.back().version != nodes.version() || groups.back().role != role) {
      groups.push_back(
          {.version = nodes.version(), .role = role, .asked = one.share.percent.value_or(0) / 100});
    }
    Join(one, groups.back());
  }
  if (base.count > 0) groups.push_back(std::move(base));
  return groups;
}

size_t LargestCount(const Groups& groups) {
  return std::ranges::max_element(groups, {}, &ClassGroup::count)->count;
}

// Pods are dated to the second, so among equals the larger group is the senior.
std::pair<int64_t, size_t> SeniorityOf(const ClassGroup& group) {
  const uint32_t oldest = std::ranges::min(group.classes, {}, &PlannedClass::oldest).oldest;
  return {-int64_t{oldest}, group.count};
}

bool StatesOwnShare(const ClassGroup& group) {
  return group.role == Role::kStatesShare &&
         group.classes.front().share.source == Share::Source::kPod;
}

// Whether its share is from its own canary: no other group whose pods state one is as senior, or
// larger. Nor is one that stands by both, as when a chart renders no value for the stable pods.
bool IsLeftOver(const ClassGroup& group, const Groups& groups) {
  const auto seniority = SeniorityOf(group);
  return StatesOwnShare(group) && std::ranges::none_of(groups, [&](const ClassGroup& other) {
           if (other.role == Role::kStandsBy)
             return SeniorityOf(other) > seniority && other.count >= group.count;
           return &other != &group && StatesOwnShare(other) &&
                  (SeniorityOf(other) >= seniority || other.count > group.count);
         });
}

// For groups of which none is without a share.
void AppointBase(Groups& groups) {
  const auto left_over =
      std::ranges::find_if(groups, [&](const auto& one) { return IsLeftOver(one, groups); });
  if (left_over != groups.end()) {
    left_over->role = Role::kLeftOver;
    std::rotate(left_over, left_over + 1, groups.end());
    return;
  }
  ClassGroup base{.role = Role::kStandsIn};
  for (const ClassGroup& group : groups) {
    if (group.role != Role::kStandsBy) continue;
    for (const PlannedClass& one : group.classes) Join(one, base);
  }
  std::erase_if(groups, [](const ClassGroup& group) { return group.role == Role::kStandsBy; });
  if (base.count > 0) groups.push_back(std::move(base));
}

void GiveShares(Groups& groups) {
  // 33.3, 33.3 and 33.4 must leave nothing.
  constexpr double kRounding = 1e-11;
  double asked = 0;
  double nodes = 0;
  for (const ClassGroup& group : groups) {
    if (!group.is_base()) asked += group.asked;
    nodes += static_cast<double>(group.count);
  }
  const double rest = asked > 1 - kRounding ? 0 : 1 - asked;
  for (ClassGroup& group : groups) {
    group.due = group.is_base() ? rest : group.asked / std::max(asked, 1.0);
    if (!groups.back().is_base()) group.due += rest * static_cast<double>(group.count) / nodes;
  }
}

void LimitLoad(Groups& groups, double max_load) {
  const auto largest = static_cast<double>(LargestCount(groups));
  double excess = 0;
  for (ClassGroup& group : groups) {
    group.share = std::min(group.due, max_load * static_cast<double>(group.count) / largest);
    excess += group.due - group.share;
  }
  // Among equals, the base comes first, and one that stands by last.
  const auto claim = [](const ClassGroup& group) {
    return std::tuple(group.count, group.is_base(), group.role != Role::kStandsBy);
  };
  const auto best = claim(*std::ranges::max_element(groups, {}, claim));
  const auto takers = static_cast<double>(std::ranges::count(groups, best, claim));
  for (ClassGroup& group : groups) {
    if (claim(group) == best) group.share += excess / takers;
  }
}

}  // namespace

std::vector<ClassGroup> DivideAmongGroups(const PlannedClasses& classes, double max_load) {
  Groups groups = Group(classes);
  if (!groups.back().is_base()) AppointBase(groups);
  GiveShares(groups);
  LimitLoad(groups, max_load);
  return groups;
}

}  // namespace podreg::internal
