#include "registry/node_index.h"

#include <algorithm>
#include <tuple>

#include "registry/snapshot_control.h"

namespace podreg::internal {
namespace {

std::pair<std::string_view, std::string_view> NodeOf(const Claim& claim) {
  return {claim.entry->shape->version, claim.node->id()};
}

template <typename Visit>
void ForEachClaim(const std::shared_ptr<const Entry>& entry, Visit visit) {
  if (!entry) return;
  for (const EntryNode& node : entry->nodes) visit(entry->shape->name, Claim{entry, &node});
}

}  // namespace

bool NodeIndex::ClaimOrder::operator()(const Claim& a, const Claim& b) const {
  const auto order = NodeOf(a) <=> NodeOf(b);
  return order == 0 ? a.entry->origin() < b.entry->origin() : order < 0;
}
bool NodeIndex::ClaimOrder::operator()(const Claim& a, const NodeKey& b) const {
  return NodeOf(a) < b;
}
bool NodeIndex::ClaimOrder::operator()(const NodeKey& a, const Claim& b) const {
  return a < NodeOf(b);
}

template <typename Visit>
void NodeIndex::Named::ForEachWinner(Visit visit) const {
  const Claim* last = nullptr;
  for (const Claim& claim : claims) {
    if (last == nullptr || NodeOf(*last) != NodeOf(claim)) visit(claim);
    last = &claim;
  }
}

Claim NodeIndex::Named::Winner(const Claim& to_node) const {
  const auto first = claims.lower_bound(NodeOf(to_node));
  return first != claims.end() && NodeOf(*first) == NodeOf(to_node) ? *first : Claim();
}

std::vector<Service> NodeIndex::Named::Build() const {
  struct Version {
    const Entry* lowest;
    std::vector<Node> nodes{};
  };
  std::vector<Version> versions;
  ForEachWinner([&](const Claim& claim) {
    const Entry& entry = *claim.entry;
    if (versions.empty() || versions.back().lowest->shape->version != entry.shape->version) {
      versions.push_back({.lowest = &entry});
    }
    Version& version = versions.back();
    if (entry.origin() < version.lowest->origin()) version.lowest = &entry;
    version.nodes.push_back(entry.ToNode(*claim.node));
  });
  std::vector<Service> services;
  for (Version& version : versions) {
    services.emplace_back(version.lowest->ToService()).nodes = std::move(version.nodes);
  }
  return services;
}

// The snapshot stays until the next read replaces it, so that an event does not pay for freeing it.
void NodeIndex::Named::Outdate() {
  if (snapshot) SnapshotControl::SetCurrent(*snapshot, false);
}

NodeIndex::~NodeIndex() {
  for (auto& [name, named] : names_) named.Outdate();
}

void NodeIndex::Apply(std::span<const EntryChange<Entry>> changes) {
  if (changes.empty()) return;
  const std::lock_guard lock(mutex_);
  std::vector<Touch> touched = FindWatchedNodes(changes);
  for (const EntryChange<Entry>& change : changes) {
    ForEachClaim(change.before, [&](const std::string& name, const Claim& claim) {
      Named& named = names_[name];
      named.claims.erase(claim);
      named.Outdate();
    });
    ForEachClaim(change.after, [&](const std::string& name, Claim claim) {
      Named& named = names_[name];
      named.claims.insert(std::move(claim));
      named.Outdate();
    });
  }
  Publish(std::move(touched));
  for (const EntryChange<Entry>& change : changes) {
    if (change.before) EraseIfUnused(change.before->shape->name);
  }
}

std::vector<NodeIndex::Touch> NodeIndex::FindWatchedNodes(
    std::span<const EntryChange<Entry>> changes) {
  std::vector<Touch> touched;
  touched.reserve(2);
  const auto touch = [&](const std::string& name, Claim claim) {
    Named& named = names_[name];
    if (named.queues.empty() && unnamed_queues_.empty()) return;
    touched.push_back({.named = &named, .node = std::move(claim), .before = {}});
  };
  for (const EntryChange<Entry>& change : changes) {
    ForEachClaim(change.before, touch);
    ForEachClaim(change.after, touch);
  }
  const auto identity = [](const Touch& one) { return std::pair(one.named, NodeOf(one.node)); };
  std::ranges::sort(touched, {}, identity);
  touched.erase(std::ranges::unique(touched, {}, identity).begin(), touched.end());
  for (Touch& one : touched) one.before = one.named->Winner(one.node);
  return touched;
}

void NodeIndex::Publish(std::vector<Touch> touched) {
  std::vector<NodeChange> all;
  std::vector<NodeChange> of_one_name;
  for (auto next = touched.begin(); next != touched.end();) {
    const Named& named = *next->named;
    for (; next != touched.end() && next->named == &named; ++next) {
      NodeChange change{.before = std::move(next->before), .after = named.Winner(next->node)};
      if (change.IsEmpty()) continue;
      if (!named.queues.empty()) of_one_name.push_back(change);
      if (!unnamed_queues_.empty()) all.push_back(std::move(change));
    }
    NodeChange::Order(of_one_name);
    for (ResultQueue* queue : named.queues) queue->Push(of_one_name);
    of_one_name.clear();
  }
  NodeChange::Order(all);
  for (ResultQueue* queue : unnamed_queues_) queue->Push(all);
}

void NodeIndex::EraseIfUnused(const std::string& name) {
  const auto found = names_.find(name);
  if (found != names_.end() && found->second.claims.empty() && found->second.queues.empty()) {
    names_.erase(found);
  }
}

Snapshot NodeIndex::Get(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(name);
  if (found == names_.end() || found->second.claims.empty()) return Snapshot({});
  std::optional<Snapshot>& snapshot = found->second.snapshot;
  if (!snapshot || !snapshot->IsCurrent()) {
    SnapshotControl::SetCurrent(snapshot.emplace(found->second.Build()), true);
  }
  return *snapshot;
}

std::vector<Service> NodeIndex::List() {
  std::vector<Service> services;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, named] : names_) {
      std::ranges::move(named.Build(), std::back_inserter(services));
    }
  }
  std::ranges::stable_sort(services, {}, &Service::name);
  return services;
}

std::map<std::string, size_t> NodeIndex::CountNodes() {
  const std::lock_guard lock(mutex_);
  std::map<std::string, size_t> counts;
  for (const auto& entry : names_) {
    entry.second.ForEachWinner([&](const Claim& /*claim*/) { ++counts[entry.first]; });
  }
  return counts;
}

void NodeIndex::Attach(const std::string& name, bool replay, ResultQueue& queue) {
  const std::lock_guard lock(mutex_);
  (name.empty() ? unnamed_queues_ : names_[name].queues).push_back(&queue);
  if (!replay) return;
  std::map<std::string_view, const Named*> sorted;
  for (const auto& [other, named] : names_) {
    if (name.empty() || other == name) sorted[other] = &named;
  }
  // Service by service, so that a large view is not held twice.
  for (const auto& [other, named] : sorted) {
    std::vector<NodeChange> creates;
    named->ForEachWinner([&](const Claim& claim) { creates.push_back({.after = claim}); });
    NodeChange::Order(creates);
    queue.Replay(creates);
  }
}

void NodeIndex::Detach(const std::string& name, const ResultQueue& queue) {
  const std::lock_guard lock(mutex_);
  std::erase(name.empty() ? unnamed_queues_ : names_[name].queues, &queue);
  EraseIfUnused(name);
}

}  // namespace podreg::internal
