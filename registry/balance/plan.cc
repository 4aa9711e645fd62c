#include "podreg/registry/plan.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "registry/api/snapshot_control.h"
#include "registry/format/traffic.h"

namespace podreg {
namespace {

using Traffic = std::map<const Service*, internal::VersionTraffic>;

// Of the nodes with one id and address, the first counts.
std::vector<PlannedNode> Matching(const PlanOptions& options, Plan& plan, Traffic& traffic) {
  std::vector<PlannedNode> nodes;
  absl::flat_hash_set<std::pair<std::string_view, std::string_view>> seen;
  for (const Service& version :
       internal::SnapshotControl::VersionsFor(plan.snapshot, options.filter.namespace_name)) {
    for (const Node& node : version.nodes) {
      if (!options.filter.Matches(version, node) ||
          (options.admits && !options.admits(version, node)) ||
          !seen.emplace(node.id, node.address).second) {
        continue;
      }
      const auto [read, fresh] = traffic.try_emplace(&version);
      if (fresh) read->second = internal::ReadTraffic(version, plan.problems);
      nodes.push_back(
          {.version = &version,
           .node = &node,
           .zone = internal::ZoneOf(version, node),
           .weight = internal::ReadWeight(node, plan.problems).value_or(read->second.weight)});
    }
  }
  return nodes;
}

template <typename Predicate>
void LeaveOutUnlessAll(std::vector<PlannedNode>& nodes, const Predicate& unwanted, Plan& plan) {
  if (std::ranges::none_of(nodes, unwanted) || std::ranges::all_of(nodes, unwanted)) return;
  std::ranges::copy_if(nodes, std::back_inserter(plan.left_out), unwanted);
  std::erase_if(nodes, unwanted);
}

std::vector<PlanGroup> Group(const std::vector<PlannedNode>& nodes, const Traffic& traffic) {
  std::vector<PlanGroup> groups;
  PlanGroup others;
  double total = 0;
  for (const PlannedNode& node : nodes) {
    const std::optional<double>& share = traffic.at(node.version).share;
    if (share && (groups.empty() || groups.back().version != node.version->version)) {
      groups.push_back({.version = node.version->version, .share = *share});
      total += *share;
    }
    (share ? groups.back() : others).nodes.push_back(node);
  }
  if (!others.nodes.empty()) {
    // 33.3, 33.3 and 33.4 must leave nothing.
    constexpr double kRounding = 1e-9;
    others.share = total > 100 - kRounding ? 0 : 100 - total;
    total += others.share;
    groups.push_back(std::move(others));
  }
  if (total == 0) return {{.share = 1, .nodes = nodes}};
  for (PlanGroup& group : groups) group.share /= total;
  return groups;
}

void Divide(PlanGroup& group, const std::string& zone) {
  const bool any_near =
      !zone.empty() && std::ranges::count(group.nodes, zone, &PlannedNode::zone) > 0;
  double total = 0;
  for (PlannedNode& node : group.nodes) {
    // It is here only because every node has the weight 0.
    if (node.weight == 0) node.weight = 1;
    node.priority = any_near && node.zone != zone ? 1 : 0;
    if (node.priority == 0) total += node.weight;
  }
  for (PlannedNode& node : group.nodes) {
    if (node.priority == 0) node.share = group.share * (node.weight / total);
  }
}

// Between equal parts, a version that sets a policy beats one that does not.
CallPolicy PolicyOfLargest(const std::vector<PlanGroup>& groups, const Traffic& traffic) {
  std::map<const Service*, double> parts;
  for (const PlanGroup& group : groups) {
    for (const PlannedNode& node : group.nodes) parts[node.version] += node.share;
  }
  const auto rank = [&](const auto& part) {
    return std::pair(std::llround(part.second * 1e9),
                     traffic.at(part.first).policy != CallPolicy());
  };
  return traffic.at(std::ranges::max_element(parts, {}, rank)->first).policy;
}

}  // namespace

Plan MakePlan(const Snapshot& snapshot, const PlanOptions& options) {
  Plan plan{.snapshot = snapshot};
  Traffic traffic;
  std::vector<PlannedNode> nodes = Matching(options, plan, traffic);
  if (nodes.empty()) return plan;
  LeaveOutUnlessAll(nodes, [](const PlannedNode& one) { return one.weight == 0; }, plan);
  if (options.ejected) {
    // Asked once, as the answer may change meanwhile.
    absl::flat_hash_set<const Node*> ejected;
    for (const PlannedNode& one : nodes) {
      if (options.ejected(*one.node)) ejected.insert(one.node);
    }
    LeaveOutUnlessAll(
        nodes, [&](const PlannedNode& one) { return ejected.contains(one.node); }, plan);
  }
  plan.groups = Group(nodes, traffic);
  for (PlanGroup& group : plan.groups) Divide(group, options.zone);
  plan.policy = PolicyOfLargest(plan.groups, traffic);
  return plan;
}

}  // namespace podreg
