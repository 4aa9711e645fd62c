#include "registry/balance/rules.h"

#include <algorithm>
#include <cmath>

namespace podreg::internal {
namespace {

template <typename Predicate>
void LeaveOutUnlessAll(std::vector<PlannedClass>& classes, const Predicate& unwanted) {
  if (!std::ranges::all_of(classes, unwanted)) std::erase_if(classes, unwanted);
}

// The classes are in the order of their versions and shares, so a version's smallest share counts.
std::vector<ClassGroup> Group(const std::vector<PlannedClass>& classes) {
  std::vector<ClassGroup> groups;
  ClassGroup others;
  double total = 0;
  for (const PlannedClass& one : classes) {
    const std::optional<double>& share = one.nodes->share;
    if (share && (groups.empty() || groups.back().version != one.nodes->version())) {
      groups.push_back({.version = one.nodes->version(), .asked = *share / 100, .share = *share});
      total += *share;
    }
    (share ? groups.back() : others).classes.push_back(one);
  }
  if (!others.classes.empty()) {
    // 33.3, 33.3 and 33.4 must leave nothing.
    constexpr double kRounding = 1e-9;
    others.share = total > 100 - kRounding ? 0 : 100 - total;
    total += others.share;
    groups.push_back(std::move(others));
  }
  if (total == 0) return {{.share = 1, .classes = classes}};
  for (ClassGroup& group : groups) group.share /= total;
  return groups;
}

void Divide(ClassGroup& group, std::string_view zone) {
  const auto is_near = [&](const PlannedClass& one) { return one.nodes->zone == zone; };
  const bool any_near = !zone.empty() && std::ranges::any_of(group.classes, is_near);
  double total = 0;
  for (PlannedClass& one : group.classes) {
    // It is here only because every node has the weight 0.
    if (one.weight == 0) one.weight = 1;
    one.priority = any_near && !is_near(one) ? 1 : 0;
    if (one.priority == 0) total += one.weight * static_cast<double>(one.count);
  }
  for (PlannedClass& one : group.classes) {
    if (one.priority == 0) one.share = group.share * (one.weight / total);
  }
}

// Of the largest version, that with the largest part. Between equals, one that is set wins.
CallPolicy PolicyOfLargest(const std::vector<ClassGroup>& groups) {
  std::map<std::string_view, double> versions;
  std::map<std::pair<std::string_view, CallPolicy>, double> parts;
  for (const ClassGroup& group : groups) {
    for (const PlannedClass& one : group.classes) {
      const double part = one.share * static_cast<double>(one.count);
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

ClassPlan ApplyRules(const ClassCounts& counts, std::string_view zone) {
  ClassPlan plan;
  if (counts.empty()) return plan;
  std::vector<PlannedClass> classes;
  classes.reserve(counts.size());
  for (const auto& [nodes, count] : counts) classes.push_back({&nodes, count, nodes.weight});
  LeaveOutUnlessAll(classes, [](const PlannedClass& one) { return one.weight == 0; });
  LeaveOutUnlessAll(classes, [](const PlannedClass& one) { return one.nodes->ejected; });
  plan.groups = Group(classes);
  for (ClassGroup& group : plan.groups) Divide(group, zone);
  plan.policy = PolicyOfLargest(plan.groups);
  return plan;
}

}  // namespace podreg::internal
