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
bool SameNodes(const Entry& a, const Entry& b) {
  return a.name() == b.name() && a.version() == b.version() &&
         std::ranges::equal(a.nodes, b.nodes, {}, &EntryNode::id, &EntryNode::id);
}

void Push(std::span<NodeChange> batch, const std::vector<ResultQueue*>& queues) {
  if (queues.empty()) return;
  NodeChange::Order(batch);
  for (ResultQueue* queue : queues) queue->Push(batch);
}

}  // namespace

bool NodeIndex::ClaimOrder::operator()(const Claim& a, const Claim& b) const {
  const auto order = NodeOf(a) <=> NodeOf(b);
  return order == 0 ? a.entry->origin() < b.entry->origin() : order < 0;
}

template <typename Visit>
void NodeIndex::Named::ForEachWinner(Visit visit) const {
  const Claim* last = nullptr;
  for (const Claim& claim : claims) {
    if (last == nullptr || NodeOf(*last) != NodeOf(claim)) visit(claim);
    last = &claim;
  }
}

NodeChange NodeIndex::Named::Replace(const Claim& before, const Claim& after) {
  const Claim& subject = after ? after : before;
  auto at = claims.lower_bound(subject);
  const bool wins = at == claims.begin() || NodeOf(*std::prev(at)) != NodeOf(subject);
  const auto winner = [&] {
    return wins && at != claims.end() && NodeOf(*at) == NodeOf(subject) ? *at : Claim();
  };
  NodeChange change{.before = winner()};
  if (before && after) {
    // Its place in the order stays the same.
    const_cast<Claim&>(*at) = after;
  } else {
    at = after ? claims.insert(at, after) : claims.erase(at);
  }
  change.after = winner();
  return change;
}

std::vector<Service> NodeIndex::Named::Build() const {
  struct Version {
    const Entry* lowest;
    std::vector<Node> nodes{};
  };
  std::vector<Version> versions;
  ForEachWinner([&](const Claim& claim) {
    const Entry& entry = *claim.entry;
    if (versions.empty() || versions.back().lowest->version() != entry.version()) {
      versions.push_back({.lowest = &entry});
    }
    Version& version = versions.back();
    if (entry.origin() < version.lowest->origin()) version.lowest = &entry;
    entry.FillNode(*claim.node, version.nodes.emplace_back());
  });
  std::vector<Service> services;
  for (Version& version : versions) {
    Service& service = services.emplace_back();
    version.lowest->FillService(service);
    service.endpoints = version.lowest->endpoint_list();
    service.nodes = std::move(version.nodes);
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
  Touches touched;
  for (const auto& [before, after] : changes) {
    if (before && after && SameNodes(*before, *after)) {
      Replace(before, after, touched);
      continue;
    }
    if (before) Replace(before, nullptr, touched);
    if (after) Replace(nullptr, after, touched);
  }
  if (touched.size() > 1) MergeTouches(touched);
  Publish(touched);
  for (const auto& [before, after] : changes) {
    if (before && !(after && after->name() == before->name())) EraseIfUnused(before->name());
  }
}

void NodeIndex::Replace(const EntryPtr& before, const EntryPtr& after, Touches& touched) {
  const Entry& subject = after ? *after : *before;
  Named& named = names_[ToAbsl(subject.name())];
  named.Outdate();
  const bool watched = !named.queues.empty() || !unnamed_queues_.empty();
  for (size_t i = 0; i < subject.nodes.size(); ++i) {
    const auto claim = [i](const EntryPtr& entry) {
      return entry ? Claim{entry, &entry->nodes[i]} : Claim();
    };
    NodeChange change = named.Replace(claim(before), claim(after));
    if (watched && change.subject()) touched.push_back({&named, std::move(change)});
  }
}

void NodeIndex::MergeTouches(Touches& touched) {
  const auto identity = [](const Touch& one) {
    return std::pair(one.named, NodeOf(one.change.subject()));
  };
  std::ranges::stable_sort(touched, {}, identity);
  Touches merged;
  for (auto first = touched.begin(); first != touched.end();) {
    const auto end = std::find_if(
        first, touched.end(), [&](const Touch& one) { return identity(one) != identity(*first); });
    merged.push_back(
        {first->named, {.before = first->change.before, .after = std::prev(end)->change.after}});
    first = end;
  }
  touched = std::move(merged);
}

void NodeIndex::Publish(Touches& touched) {
  absl::InlinedVector<NodeChange, 1> changes;
  for (auto next = touched.begin(); next != touched.end();) {
    const Named& named = *next->named;
    const size_t first = changes.size();
    for (; next != touched.end() && next->named == &named; ++next) {
      if (!next->change.IsEmpty()) changes.push_back(std::move(next->change));
    }
    Push(std::span(changes).subspan(first), named.queues);
  }
  Push(changes, unnamed_queues_);
}

void NodeIndex::EraseIfUnused(std::string_view name) {
  const auto found = names_.find(ToAbsl(name));
  if (found != names_.end() && found->second.claims.empty() && found->second.queues.empty()) {
    names_.erase(found);
  }
}

Snapshot NodeIndex::Get(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(name);
  if (found == names_.end() || found->second.claims.empty()) return {};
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
