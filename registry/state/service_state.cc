#include "registry/state/service_state.h"

#include <algorithm>
#include <atomic>

#include "registry/format/port.h"

namespace podreg::internal {
namespace {

using ClaimList = ChunkedList<Claim>;
using Position = ClaimList::Iterator;

// Claims with equal keys are to the same node, or to none.
using NodeId = std::tuple<std::string_view, bool, std::string_view>;

NodeId NodeOf(const Claim& claim) {
  return {claim.entry->version, claim.node != nullptr,
          claim.node != nullptr ? claim.node->id() : ""};
}

bool Precedes(const Claim& a, const Claim& b) {
  if (const auto order = NodeOf(a) <=> NodeOf(b); std::is_neq(order)) return std::is_lt(order);
  // A Service's endpoints need have no pod.
  return std::pair(a.entry->origin(), a.entry.get()) < std::pair(b.entry->origin(), b.entry.get());
}

template <typename List>
Position FirstClaimTo(const NodeId& node, const List& claims) {
  return claims.PartitionPoint([&](const Claim& claim) { return NodeOf(claim) < node; });
}

// Which claim wins: of those to a node that stand best, that of the lowest pod and dialect. `at` is
// among the claims to `node`, or where they would be, and moves past them.
const Claim* TakeWinner(const NodeId& node, const ClaimList& claims, Position& at,
                        const Liveness& liveness) {
  while (at != claims.begin() && NodeOf(*at.Previous()) == node) at = at.Previous();
  const Claim* winner = nullptr;
  Standing best = Standing::kGone;
  for (; at != claims.end() && NodeOf(*at) == node; ++at) {
    const Standing standing = liveness.StandingOf(*at->entry);
    if (standing < best) std::tie(winner, best) = std::pair(&*at, standing);
  }
  return winner;
}

bool Reads(const Liveness& liveness, Dialect dialect) {
  return liveness.dialects.empty() || std::ranges::count(liveness.dialects, dialect) > 0;
}

template <typename Visit>
void ForEachClaimOf(const EntryPtr& entry, const Visit& visit) {
  if (entry->nodes.empty()) visit(Claim{entry});
  for (const EntryNode& node : entry->nodes) visit(Claim{entry, &node});
}

}  // namespace

uint64_t NextRevision() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

StatePtr Emptied(const ServiceState& state, uint64_t revision) {
  return std::make_shared<const ServiceState>(
      ServiceState{state.namespace_name, state.name, revision});
}

StatePtr Restamped(const ServiceState& state, PolicyPtr policy) {
  return StateEditor(state.namespace_name, state.name, &state)
      .Finish(NextRevision(), std::move(policy));
}

bool Liveness::Admits(const Entry& entry) const {
  if (entry.faults &&
      (entry.nodes.empty() || !entry.faults->stopped.empty() || !entry.faults->unserved.empty() ||
       (!entry.faults->cordon.empty() && !include_cordoned))) {
    return false;
  }
  return (entry.ready || include_not_ready) && Reads(*this, entry.dialect);
}

Standing Liveness::StandingOf(const Entry& entry) const {
  if (Admits(entry)) return Standing::kLive;
  return reach == Reach::kPlan && Reads(*this, entry.dialect) ? entry.facts.unless_live
                                                              : Standing::kGone;
}

bool Liveness::RanksAlike(const Entry& a, const Entry& b) const {
  return reach == Reach::kLookup ||
         (a.facts == b.facts && Admits(a) == Admits(b) && a.pod_keys() == b.pod_keys());
}

bool Matches(const Filter& filter, const Claim& claim) {
  const auto holds = [&](const auto& pair) {
    return claim.entry->FindMetadata(*claim.node, pair.first) == pair.second ||
           (pair.first == "port" && PortNumber(claim.node->address()) == pair.second);
  };
  return (filter.version.empty() || filter.version == claim.entry->version) &&
         (filter.namespace_name.empty() ||
          filter.namespace_name == claim.entry->namespace_name()) &&
         std::ranges::all_of(filter.metadata, holds);
}

void ForEachChange(const ServiceState* before, const ServiceState* after, const Liveness& liveness,
                   absl::FunctionRef<void(NodeChange)> visit) {
  const ClaimList none;
  const ClaimList& old_claims = before != nullptr ? before->claims : none;
  const ClaimList& new_claims = after != nullptr ? after->claims : none;
  Position left = old_claims.begin();
  Position right = new_claims.begin();
  while (left != old_claims.end() || right != new_claims.end()) {
    const bool both = left != old_claims.end() && right != new_claims.end();
    if (both && *left.chunk == *right.chunk && left.index == right.index) {
      left = {left.chunk + 1, 0};
      right = {right.chunk + 1, 0};
      continue;
    }
    if (both && *left == *right) {
      ++left;
      ++right;
      continue;
    }
    Position& first = (both ? Precedes(*left, *right) : left != old_claims.end()) ? left : right;
    if (first->node == nullptr) {
      ++first;
      continue;
    }
    const NodeId node = NodeOf(*first);
    const Claim* was = TakeWinner(node, old_claims, left, liveness);
    const Claim* is = TakeWinner(node, new_claims, right, liveness);
    const bool stays = was != nullptr && is != nullptr && LookAlike(*was, *is) &&
                       liveness.RanksAlike(*was->entry, *is->entry);
    if (was != is && !stays) visit({was, is});
  }
}

void ForEachLiveNode(const ServiceState& state, const Liveness& liveness,
                     absl::FunctionRef<void(const Claim&)> visit) {
  ForEachChange(nullptr, &state, liveness, [&](NodeChange change) { visit(*change.after); });
}

std::map<std::string, size_t> CountLiveNodes(std::span<const StatePtr> states,
                                             const Liveness& liveness) {
  std::map<std::string, size_t> counts;
  for (const StatePtr& state : states) {
    size_t nodes = 0;
    ForEachLiveNode(*state, liveness, [&](const Claim& /*claim*/) { ++nodes; });
    if (nodes > 0) counts[state->name] += nodes;
  }
  return counts;
}

void ForEachEntry(const ServiceState& state, absl::FunctionRef<void(const EntryPtr&)> visit) {
  for (const Claim& claim : state.claims) {
    if (claim.node == nullptr || claim.node == claim.entry->nodes.data()) visit(claim.entry);
  }
}

const Claim* WinnerAgainst(const Claim& claim, const ServiceState& state,
                           const Liveness& liveness) {
  Position at = FirstClaimTo(NodeOf(claim), state.claims);
  return TakeWinner(NodeOf(claim), state.claims, at, liveness);
}

const Claim* HiddenBy(const Claim& winner, const ServiceState& state, const Liveness& liveness) {
  const NodeId node = NodeOf(winner);
  for (Position at = FirstClaimTo(node, state.claims);
       at != state.claims.end() && NodeOf(*at) == node; ++at) {
    if (liveness.Admits(*at->entry) && at->entry->pod() != winner.entry->pod() &&
        at->node->address() != winner.node->address()) {
      return &*at;
    }
  }
  return nullptr;
}

StateEditor::StateEditor(std::string_view namespace_name, std::string_view name,
                         const ServiceState* base)
    : namespace_name_(namespace_name),
      name_(name),
      claims_(base != nullptr ? base->claims : ClaimList()) {}

bool StateEditor::Add(const EntryPtr& entry) {
  bool contested = false;
  ForEachClaimOf(entry, [&](Claim claim) {
    const auto at = claims_.PartitionPoint([&](const Claim& one) { return Precedes(one, claim); });
    contested = contested || (at != claims_.end() && NodeOf(*at) == NodeOf(claim)) ||
                (at != claims_.begin() && NodeOf(*at.Previous()) == NodeOf(claim));
    claims_.Insert(at, std::move(claim));
  });
  return contested && !entry->nodes.empty();
}

void StateEditor::Remove(const EntryPtr& entry) {
  ForEachClaimOf(entry, [&](const Claim& claim) {
    claims_.Erase(claims_.PartitionPoint([&](const Claim& one) { return Precedes(one, claim); }));
  });
}

bool StateEditor::RemoveNode(std::string_view version, std::string_view id, Dialect dialect) {
  const NodeId node(version, true, id);
  for (Position at = FirstClaimTo(node, claims_); at != claims_.end() && NodeOf(*at) == node;
       ++at) {
    if (at->entry->dialect != dialect) continue;
    claims_.Erase(at);
    return true;
  }
  return false;
}

StatePtr StateEditor::Share(uint64_t revision, PolicyPtr policy) {
  if (empty()) policy = nullptr;
  return std::make_shared<const ServiceState>(ServiceState{
      namespace_name_, name_, revision, claims_.Share(), std::move(policy), UnixNow()});
}

StatePtr StateEditor::Finish(uint64_t revision, PolicyPtr policy) {
  if (empty()) policy = nullptr;
  return std::make_shared<const ServiceState>(
      ServiceState{std::move(namespace_name_), std::move(name_), revision, claims_.Take(),
                   std::move(policy), UnixNow()});
}

}  // namespace podreg::internal
