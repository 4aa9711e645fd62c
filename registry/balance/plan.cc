#include "podreg/registry/plan.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "registry/balance/reasons.h"
#include "registry/state/snapshot_control.h"

namespace podreg {
namespace internal {
namespace {

struct ClassifiedNode {
  PlannedNode planned;
  const NodeClass* of;
};

// Sorts the nodes of a snapshot into a fleet. Of those with one id and address, the first counts.
class Classifier {
 public:
  Classifier(const PlanOptions& options, Fleet& fleet, Plan& plan)
      : options_(options), fleet_(fleet), plan_(plan) {}

  // There is a claim for each of the nodes.
  void Add(const Snapshot& versions, const std::vector<const Claim*>& claims) {
    auto next = claims.begin();
    for (const Service& version : versions) {
      for (const Node& node : version.nodes) Add(version, node, **next++);
    }
  }

  std::vector<ClassifiedNode> nodes;

 private:
  void Add(const Service& version, const Node& node, const Claim& claim) {
    if (!Matches(options_.filter, claim) || (options_.admits && !options_.admits(version, node)) ||
        !seen_.emplace(node.id, node.address).second) {
      return;
    }
    const Standing standing = SnapshotControl::StandingIn(plan_.snapshot, claim);
    const NodeClass of =
        fleet_.ClassOf(claim, standing, options_.ejected && options_.ejected(node), plan_.problems);
    nodes.push_back({{.version = &version,
                      .node = &node,
                      .zone = std::string(of.zone),
                      .weight = of.weight,
                      .live = standing == Standing::kLive},
                     &fleet_.Add(of, claim)->first});
  }

  const PlanOptions& options_;
  Fleet& fleet_;
  Plan& plan_;
  absl::flat_hash_set<std::pair<std::string_view, std::string_view>> seen_;
};

std::vector<ClassifiedNode> Classify(const PlanOptions& options, Fleet& fleet, Plan& plan) {
  std::vector<const Claim*> live;
  std::vector<const Claim*> may_serve;
  for (const Claim* claim : SnapshotControl::Claims(plan.snapshot, Reach::kPlan)) {
    const Standing standing = SnapshotControl::StandingIn(plan.snapshot, *claim);
    fleet.CountInService(*claim, standing, 1);
    if (standing != Standing::kDown)
      (standing == Standing::kLive ? live : may_serve).push_back(claim);
  }
  plan.not_live = Snapshot(ToVersions(may_serve));
  Classifier classifier(options, fleet, plan);
  classifier.Add(plan.snapshot, live);
  classifier.Add(plan.not_live, may_serve);
  absl::flat_hash_set<std::string> said;
  std::erase_if(plan.problems, [&](const std::string& one) { return !said.insert(one).second; });
  return std::move(classifier.nodes);
}

// What the rules gave each node of a class.
struct Outcome {
  // Null if they are in no plan, as they are not live.
  std::vector<PlannedNode>* list = nullptr;
  double weight = 0;
  int priority = 0;
  double share = 0;
  std::string why{};
};

void FillPlan(const ClassPlan& decided, const Target& target, std::string_view zone,
              std::vector<ClassifiedNode> nodes, Plan& plan) {
  absl::flat_hash_map<const NodeClass*, Outcome> outcomes;
  plan.groups.reserve(decided.groups.size());
  for (const ClassGroup& group : decided.groups) {
    plan.groups.push_back({.version = group.version,
                           .share = group.share,
                           .asked = group.asked,
                           .is_base = group.is_base(),
                           .due = group.due});
    const std::vector<std::string> reasons = ReasonsFor(group, decided, target, zone);
    auto reason = reasons.begin();
    for (const PlannedClass& one : group.classes) {
      outcomes[one.nodes] = {&plan.groups.back().nodes, one.weight, group.PriorityOf(one),
                             group.share * one.part, *reason++};
    }
  }
  for (const auto& [one, exclusion] : decided.left_out) {
    if (exclusion == Exclusion::kNotLive || one.nodes->standing == Standing::kDraining) continue;
    outcomes[one.nodes] = {
        .list = &plan.left_out, .weight = one.weight, .why = ReasonFor(one, exclusion, decided)};
  }
  for (auto& [node, of] : nodes) {
    const Outcome& outcome = outcomes[of];
    if (outcome.list == nullptr) continue;
    std::tie(node.weight, node.priority, node.share, node.why) =
        std::tie(outcome.weight, outcome.priority, outcome.share, outcome.why);
    outcome.list->push_back(std::move(node));
  }
}

}  // namespace
}  // namespace internal

Plan MakePlan(const Snapshot& snapshot, const PlanOptions& options) {
  using internal::SnapshotControl;
  internal::Fleet fleet({SnapshotControl::NameOf(snapshot), options.filter});
  fleet.home = SnapshotControl::HomeFor(snapshot, fleet.target());
  Plan plan{.snapshot = SnapshotControl::Narrowed(snapshot, fleet.home)};
  fleet.Follow(plan.snapshot);
  plan.service_policy = *fleet.policy();
  plan.problems = plan.service_policy.problems;
  if (!SnapshotControl::HasPolicies(plan.snapshot)) {
    plan.service_policy.outdated =
        "the policy is not known yet, as the snapshot is not from GetForCalls";
    SnapshotControl::AskForPolicies(snapshot);
  }
  std::vector<internal::ClassifiedNode> nodes = internal::Classify(options, fleet, plan);
  std::ranges::move(internal::DoubtsAbout(fleet), std::back_inserter(plan.problems));
  const internal::ClassPlan decided = internal::ApplyRules(fleet, options.zone);
  plan.policy = decided.policy;
  plan.why_empty = decided.why_empty;
  internal::FillPlan(decided, fleet.target(), fleet.ZoneFor(options.zone), std::move(nodes), plan);
  return plan;
}

}  // namespace podreg
