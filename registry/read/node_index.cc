#include "registry/read/node_index.h"

#include <algorithm>

#include "client/base/strings.h"
#include "registry/api/snapshot_control.h"

namespace podreg::internal {
namespace {

std::pair<std::string_view, std::string_view> NodeOf(const Claim& claim) {
  return {claim.entry->version(), claim.node->id()};
}

// Whether the two have the same name, version and node ids, and so take the same places.
bool SameNodes(const LiveEntry& a, const LiveEntry& b) {
  return a.name() == b.name() && a.version() == b.version() &&
         std::ranges::equal(a.nodes, b.nodes, {}, &EntryNode::id, &EntryNode::id);
}

void Push(std::span<NodeChange> batch, const std::vector<NodeQueue*>& queues) {
  if (queues.empty()) return;
  NodeChange::Order(batch);
  for (NodeQueue* queue : queues) queue->Push(batch);
}

}  // namespace

bool NodeIndex::ClaimOrder::operator()(const Claim& a, const Claim& b) const {
  const auto order = NodeOf(a) <=> NodeOf(b);
  return order == 0 ? a.entry->origin() < b.entry->origin() : order < 0;
}

template <typename Visit>
void NodeIndex::ServiceNodes::ForEachWinner(Visit visit) const {
  const Claim* last = nullptr;
  for (const Claim& claim : claims) {
    if (last == nullptr || NodeOf(*last) != NodeOf(claim)) visit(claim);
    last = &claim;
  }
}

NodeChange NodeIndex::ServiceNodes::Replace(const Claim& before, const Claim& after) {
  const Claim& subject = after ? after : before;
  auto at = claims.lower_bound(subject);
  const bool wins = at == claims.begin() || NodeOf(*std::prev(at)) != NodeOf(subject);
  const auto winner = [&] {
    return wins && at != claims.end() && NodeOf(*at) == NodeOf(subject) ? *at : Claim();
  };
  NodeChange change{.before = winner()};
  if (before) at = claims.erase(at);
  if (after) at = claims.insert(at, after);
  change.after = winner();
  return change;
}

std::vector<Service> NodeIndex::ServiceNodes::Build() const {
  struct Version {
    const LiveEntry* lowest;
    std::vector<Node> nodes{};
  };
  std::vector<Version> versions;
  ForEachWinner([&](const Claim& claim) {
    const LiveEntry& entry = *claim.entry;
    if (versions.empty() || versions.back().lowest->version() != entry.version()) {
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
void NodeIndex::ServiceNodes::Outdate() {
  if (snapshot) SnapshotControl::SetCurrent(*snapshot, false);
}

NodeIndex::~NodeIndex() {
  for (auto& [name, service] : services_) service.Outdate();
}

void NodeIndex::Apply(std::span<const EntryChange<LiveEntry>> changes) {
  if (changes.empty()) return;
  const MutexLock lock(mutex_);
  if (successor_) return;
  ServiceChanges changed;
  for (const auto& [before, after] : changes) {
    if (before && after && SameNodes(*before, *after)) {
      Replace(before, after, changed);
      continue;
    }
    if (before) Replace(before, nullptr, changed);
    if (after) Replace(nullptr, after, changed);
  }
  if (changed.size() > 1) KeepNetChanges(changed);
  Publish(changed);
  for (const auto& [before, after] : changes) {
    if (before && !(after && after->name() == before->name())) EraseIfUnused(before->name());
  }
}

void NodeIndex::Replace(const LiveEntryPtr& before, const LiveEntryPtr& after,
                        ServiceChanges& changed) {
  const LiveEntry& subject = after ? *after : *before;
  ServiceNodes& service = services_[ToAbsl(subject.name())];
  service.Outdate();
  const bool watched = !service.queues.empty() || !unnamed_queues_.empty();
  for (size_t i = 0; i < subject.nodes.size(); ++i) {
    const auto claim = [i](const LiveEntryPtr& entry) {
      return entry ? Claim{entry, &entry->nodes[i]} : Claim();
    };
    NodeChange change = service.Replace(claim(before), claim(after));
    if (watched && change.subject()) changed.push_back({&service, std::move(change)});
  }
}

void NodeIndex::KeepNetChanges(ServiceChanges& changed) {
  const auto identity = [](const ServiceChange& one) {
    return std::pair(one.service, NodeOf(one.change.subject()));
  };
  std::ranges::stable_sort(changed, {}, identity);
  ServiceChanges merged;
  for (auto first = changed.begin(); first != changed.end();) {
    const auto end = std::find_if(first, changed.end(), [&](const ServiceChange& one) {
      return identity(one) != identity(*first);
    });
    merged.push_back(
        {first->service, {.before = first->change.before, .after = std::prev(end)->change.after}});
    first = end;
  }
  changed = std::move(merged);
}

void NodeIndex::Publish(ServiceChanges& changed) {
  absl::InlinedVector<NodeChange, 1> changes;
  for (auto next = changed.begin(); next != changed.end();) {
    const ServiceNodes& service = *next->service;
    const size_t first = changes.size();
    for (; next != changed.end() && next->service == &service; ++next) {
      if (!next->change.IsEmpty()) changes.push_back(std::move(next->change));
    }
    Push(std::span(changes).subspan(first), service.queues);
  }
  Push(changes, unnamed_queues_);
}

void NodeIndex::EraseIfUnused(std::string_view name) {
  const auto found = services_.find(ToAbsl(name));
  if (found != services_.end() && found->second.claims.empty() && found->second.queues.empty()) {
    services_.erase(found);
  }
}

Snapshot NodeIndex::Get(const std::string& name) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Get(name);
  const auto found = services_.find(name);
  if (found == services_.end() || found->second.claims.empty()) return {};
  std::optional<Snapshot>& snapshot = found->second.snapshot;
  if (!snapshot || !snapshot->IsCurrent()) {
    SnapshotControl::SetCurrent(snapshot.emplace(found->second.Build()), true);
  }
  return *snapshot;
}

std::vector<Service> NodeIndex::List() {
  std::vector<Service> services;
  {
    const MutexLock lock(mutex_);
    for (const auto& [name, service] : services_) {
      std::ranges::move(service.Build(), std::back_inserter(services));
    }
  }
  std::ranges::stable_sort(services, {}, &Service::name);
  return services;
}

std::map<std::string, size_t> NodeIndex::CountNodes() {
  const MutexLock lock(mutex_);
  std::map<std::string, size_t> counts;
  for (const auto& entry : services_) {
    entry.second.ForEachWinner([&](const Claim& /*claim*/) { ++counts[entry.first]; });
  }
  return counts;
}

void NodeIndex::Attach(const std::string& name, bool replay, NodeQueue& queue) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Attach(name, replay, queue);
  (name.empty() ? unnamed_queues_ : services_[name].queues).push_back(&queue);
  if (!replay) return;
  std::map<std::string_view, const ServiceNodes*> sorted;
  for (const auto& [other, service] : services_) {
    if (name.empty() || other == name) sorted[other] = &service;
  }
  // Service by service, so that a large view is not held twice.
  for (const auto& [other, service] : sorted) {
    std::vector<NodeChange> creates;
    service->ForEachWinner([&](const Claim& claim) { creates.push_back({.after = claim}); });
    NodeChange::Order(creates);
    queue.Replay(creates);
  }
}

void NodeIndex::Detach(const std::string& name, const NodeQueue& queue) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Detach(name, queue);
  std::erase(name.empty() ? unnamed_queues_ : services_[name].queues, &queue);
  EraseIfUnused(name);
}

bool NodeIndex::has_unnamed_watcher() {
  const MutexLock lock(mutex_);
  return !unnamed_queues_.empty();
}

bool NodeIndex::HandOver(const std::string& name, const std::shared_ptr<NodeIndex>& wider,
                         bool even_if_different) {
  const MutexLock lock(mutex_);
  if (successor_) return true;
  NodeIndex& next = *wider;
  const MutexLock next_lock(next.mutex_);
  ServiceNodes& ours = services_[name];
  ServiceNodes& theirs = next.services_[name];
  ServiceChanges changed;
  ours.ForEachWinner([&](const Claim& claim) { changed.push_back({&ours, {.before = claim}}); });
  theirs.ForEachWinner([&](const Claim& claim) { changed.push_back({&ours, {.after = claim}}); });
  KeepNetChanges(changed);
  if (even_if_different ||
      std::ranges::all_of(changed, &NodeChange::IsEmpty, &ServiceChange::change)) {
    ours.Outdate();
    Publish(changed);
    theirs.queues.insert(theirs.queues.end(), ours.queues.begin(), ours.queues.end());
    services_.clear();
    successor_ = wider;
  }
  next.EraseIfUnused(name);
  return successor_ != nullptr;
}

}  // namespace podreg::internal
