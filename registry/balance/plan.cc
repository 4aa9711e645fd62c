#include "podreg/registry/plan.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "registry/balance/rules.h"
#include "registry/state/snapshot_control.h"

namespace podreg {
namespace internal {
namespace {

struct ClassifiedNode {
  PlannedNode planned;
  const NodeClass* of;
};

// Of the nodes with one id and address, the first counts.
std::vector<ClassifiedNode> Classify(const PlanOptions& options, ClassCounts& counts, Plan& plan) {
  std::vector<ClassifiedNode> nodes;
  absl::flat_hash_set<std::pair<std::string_view, std::string_view>> seen;
  const std::vector<const Claim*> claims = SnapshotControl::Claims(plan.snapshot);
  auto next = claims.begin();
  for (const Service& version : plan.snapshot) {
    for (const Node& node : version.nodes) {
      const Claim& claim = **next++;
      if (!Matches(options.filter, claim) || (options.admits && !options.admits(version, node)) ||
          !seen.emplace(node.id, node.address).second) {
        continue;
      }
      const NodeClass of{ReadTraffic(claim, plan.problems), claim.entry,
                         options.ejected && options.ejected(node)};
      const auto counted = counts.try_emplace(of, 0).first;
      ++counted->second;
      nodes.push_back({{&version, &node, std::string(of.zone), of.weight}, &counted->first});
    }
  }
  absl::flat_hash_set<std::string> said;
  std::erase_if(plan.problems, [&](const std::string& one) { return !said.insert(one).second; });
  return nodes;
}

}  // namespace
}  // namespace internal

Plan MakePlan(const Snapshot& snapshot, const PlanOptions& options) {
  Plan plan{.snapshot =
                internal::SnapshotControl::Narrowed(snapshot, options.filter.namespace_name)};
  internal::ClassCounts counts;
  std::vector<internal::ClassifiedNode> nodes = internal::Classify(options, counts, plan);
  const internal::ClassPlan decided = internal::ApplyRules(counts, options.zone);
  plan.policy = decided.policy;
  // With the number of its group.
  absl::flat_hash_map<const internal::NodeClass*, std::pair<const internal::PlannedClass*, size_t>>
      parts;
  for (const internal::ClassGroup& group : decided.groups) {
    for (const internal::PlannedClass& one : group.classes)
      parts[one.nodes] = {&one, plan.groups.size()};
    plan.groups.push_back({.version = group.version, .share = group.share, .asked = group.asked});
  }
  for (auto& [node, of] : nodes) {
    const auto [part, group] = parts[of];
    if (part != nullptr) {
      node.weight = part->weight;
      node.priority = part->priority;
      node.share = part->share;
    }
    (part != nullptr ? plan.groups[group].nodes : plan.left_out).push_back(std::move(node));
  }
  return plan;
}

}  // namespace podreg
