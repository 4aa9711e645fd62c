#include "registry/read/node_index.h"

#include <algorithm>

#include "client/base/strings.h"
#include "registry/api/snapshot_control.h"

namespace podreg::internal {
namespace {

// Whether the two have the same name, version and node ids, and so take the same places.
bool SameNodes(const LiveEntry& a, const LiveEntry& b) {
  return a.name() == b.name() && a.version() == b.version() &&
         std::ranges::equal(a.nodes, b.nodes, {}, &EntryNode::id, &EntryNode::id);
}

size_t KindOf(bool by_namespace) { return by_namespace ? 1 : 0; }

void Push(std::span<NodeChange> batch, const std::vector<NodeQueue*>& queues) {
  if (queues.empty()) return;
  NodeChange::Order(batch);
  for (NodeQueue* queue : queues) queue->Push(batch);
}

}  // namespace

// The snapshot stays until the next read replaces it, so that an event does not pay for freeing it.
void NodeIndex::ServiceNodes::Outdate() {
  if (snapshot) SnapshotControl::SetCurrent(*snapshot, false);
}

NodeIndex::~NodeIndex() {
  for (auto& [name, service] : services_) service.Outdate();
}

void NodeIndex::Apply(std::span<const EntryChange> changes) {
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
  for (size_t i = 0; i < subject.nodes.size(); ++i) {
    const auto claim = [i](const LiveEntryPtr& entry) {
      return entry ? Claim{entry, &entry->nodes[i]} : Claim();
    };
    for (NodeChange& change : service.claims.Replace(claim(before), claim(after))) {
      const size_t kind = KindOf(change.by_namespace);
      const bool watched = !service.queues[kind].empty() || !unnamed_queues_[kind].empty();
      if (watched && change.subject()) changed.push_back({&service, std::move(change)});
    }
  }
}

void NodeIndex::KeepNetChanges(ServiceChanges& changed) {
  const auto identity = [](const ServiceChange& one) {
    const NodeChange& change = one.change;
    return std::tuple(change.by_namespace, one.service,
                      NodeOf(change.subject(), change.by_namespace));
  };
  std::ranges::stable_sort(changed, {}, identity);
  ServiceChanges merged;
  for (auto first = changed.begin(); first != changed.end();) {
    const auto end = std::find_if(first, changed.end(), [&](const ServiceChange& one) {
      return identity(one) != identity(*first);
    });
    merged.push_back(*first);
    merged.back().change.after = std::prev(end)->change.after;
    first = end;
  }
  changed = std::move(merged);
}

void NodeIndex::Publish(ServiceChanges& changed) {
  auto next = changed.begin();
  for (const bool by_namespace : {false, true}) {
    const auto in_turn = [&] {
      return next != changed.end() && next->change.by_namespace == by_namespace;
    };
    absl::InlinedVector<NodeChange, 1> changes;
    while (in_turn()) {
      const ServiceNodes& service = *next->service;
      const size_t first = changes.size();
      for (; in_turn() && next->service == &service; ++next) {
        if (!next->change.IsEmpty()) changes.push_back(std::move(next->change));
      }
      Push(std::span(changes).subspan(first), service.queues[KindOf(by_namespace)]);
    }
    Push(changes, unnamed_queues_[KindOf(by_namespace)]);
  }
}

void NodeIndex::EraseIfUnused(std::string_view name) {
  const auto found = services_.find(ToAbsl(name));
  if (found != services_.end() && found->second.claims.empty() &&
      found->second.queues == Queues()) {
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
    SnapshotControl::SetCurrent(
        snapshot.emplace(SnapshotControl::Make(found->second.claims.Share())), true);
  }
  return *snapshot;
}

std::vector<Service> NodeIndex::List() {
  std::map<std::string, std::shared_ptr<const Claims>> shared;
  MutexLock lock(mutex_);
  for (auto& [name, service] : services_) shared[name] = service.claims.Share();
  lock.Unlock();
  std::vector<Service> services;
  for (const auto& [name, claims] : shared) {
    std::ranges::move(claims->Versions(), std::back_inserter(services));
  }
  return services;
}

std::map<std::string, size_t> NodeIndex::CountNodes() {
  const MutexLock lock(mutex_);
  std::map<std::string, size_t> counts;
  for (const auto& [name, service] : services_) {
    if (!service.claims.empty()) counts[name] = service.claims.node_count();
  }
  return counts;
}

void NodeIndex::Attach(const WatchOptions& options, NodeQueue& queue) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Attach(options, queue);
  const std::string& name = options.service;
  (name.empty() ? unnamed_queues_ : services_[name].queues)[KindOf(options.by_namespace)].push_back(
      &queue);
  if (!options.replay) return;
  std::map<std::string_view, const ServiceNodes*> sorted;
  for (const auto& [other, service] : services_) {
    if (name.empty() || other == name) sorted[other] = &service;
  }
  // Service by service, so that a large view is not held twice.
  for (const auto& [other, service] : sorted) {
    std::vector<NodeChange> creates;
    service->claims.ForEachWinner(options.by_namespace, [&](const Claim& claim) {
      creates.push_back({.after = claim, .by_namespace = options.by_namespace});
    });
    NodeChange::Order(creates);
    queue.Replay(creates);
  }
}

void NodeIndex::Detach(const std::string& name, const NodeQueue& queue) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Detach(name, queue);
  for (auto& queues : name.empty() ? unnamed_queues_ : services_[name].queues)
    std::erase(queues, &queue);
  EraseIfUnused(name);
}

bool NodeIndex::has_unnamed_watcher() {
  const MutexLock lock(mutex_);
  return unnamed_queues_ != Queues();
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
  for (const bool by_namespace : {false, true}) {
    ours.claims.ForEachWinner(by_namespace, [&](const Claim& claim) {
      changed.push_back({&ours, {claim, {}, by_namespace}});
    });
    theirs.claims.ForEachWinner(by_namespace, [&](const Claim& claim) {
      changed.push_back({&ours, {{}, claim, by_namespace}});
    });
  }
  KeepNetChanges(changed);
  if (even_if_different ||
      std::ranges::all_of(changed, &NodeChange::IsEmpty, &ServiceChange::change)) {
    ours.Outdate();
    Publish(changed);
    for (size_t kind = 0; kind < ours.queues.size(); ++kind) {
      std::ranges::copy(ours.queues[kind], std::back_inserter(theirs.queues[kind]));
    }
    services_.clear();
    successor_ = wider;
  }
  next.EraseIfUnused(name);
  return successor_ != nullptr;
}

}  // namespace podreg::internal
