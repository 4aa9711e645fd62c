#include "registry/remote/node_table.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// `entry` without its nodes that are among `named`, and then with `named` if they are `added`. Null
// if no node is left.
LiveEntryPtr Edited(const LiveEntry& entry, const std::vector<PackedNode>& named, bool added,
                    LiveEntryFactory& factory) {
  PackedRecord record;
  if (added) record.nodes = named;
  for (const EntryNode& node : entry.nodes) {
    if (std::ranges::binary_search(named, node.id(), std::less<>(), &PackedNode::id)) continue;
    record.nodes.push_back({.id = std::string(node.id()),
                            .address = std::string(node.address()),
                            .metadata = *node.metadata});
  }
  if (record.nodes.empty()) return nullptr;
  std::ranges::sort(record.nodes, {}, &PackedNode::id);
  record.name = entry.name();
  record.version = entry.version();
  record.metadata.text = entry.packed_metadata();
  record.endpoints = entry.endpoints;
  return factory.Make(record, {.namespace_name = entry.namespace_name(),
                               .pod = entry.pod(),
                               .pod_zone = entry.pod_zone(),
                               .dialect = entry.dialect});
}

bool SameNodes(const LiveEntry& a, const LiveEntry& b) {
  return std::ranges::equal(a.nodes, b.nodes, [&](const EntryNode& left, const EntryNode& right) {
    return LookAlike(a, left, b, right);
  });
}

// The pieces of an entry's text that come before its nodes.
std::string_view HeadText(const LiveEntry& entry) {
  return {entry.text.get(), entry.piece_ends.back()};
}

}  // namespace

size_t NodeTable::HeadHash::operator()(const LiveEntryPtr& entry) const {
  return absl::HashOf(HeadText(*entry), entry->endpoints.get());
}

bool NodeTable::SameHead::operator()(const LiveEntryPtr& a, const LiveEntryPtr& b) const {
  return a->piece_ends == b->piece_ends && a->dialect == b->dialect &&
         a->endpoints == b->endpoints && HeadText(*a) == HeadText(*b);
}

EntryChanges NodeTable::Apply(const StreamEvent& event, LiveEntryFactory& factory,
                              const NodeTable* older) {
  const PackedRecord& record = *event.record;
  ServiceEntries& service = services_[record.name];
  LiveEntryPtr put;
  LiveEntryPtr home;
  if (event.kind == StreamEvent::Kind::kPut) {
    put = factory.Make(record, event.site);
    if (const auto found = service.entries.find(put); found != service.entries.end()) {
      home = *found;
      const bool replaces_all =
          std::ranges::equal(home->nodes, put->nodes, {}, &EntryNode::id, &EntryNode::id);
      if (!replaces_all) put = Edited(*home, record.nodes, true, factory);
    }
    const LiveEntryPtr known = older == nullptr ? nullptr : older->Counterpart(put);
    if (known && SameNodes(*known, *put)) put = known;
  }

  // The nodes leave the entries that had them first: an index takes one claim from each pod.
  EntryChanges changes;
  for (const PackedNode& node : record.nodes) {
    const auto owner = service.owners.find(
        NodeKey(event.site.dialect, event.site.namespace_name, record.version, node.id));
    if (owner == service.owners.end() || owner->second == home) continue;
    changes.push_back({owner->second, Edited(*owner->second, record.nodes, false, factory)});
    Replace(changes.back(), service);
  }
  if (put) {
    EntryChange arrival{std::move(home), std::move(put)};
    Replace(arrival, service);
    // As one change, the index makes it in place.
    if (!arrival.before && changes.size() == 1 && !changes[0].after &&
        changes[0].before->origin() == arrival.after->origin()) {
      changes[0].after = std::move(arrival.after);
    } else {
      changes.push_back(std::move(arrival));
    }
  }
  if (service.entries.empty()) services_.erase(record.name);
  return changes;
}

void NodeTable::Replace(const EntryChange& change, ServiceEntries& service) {
  const auto key = [](const LiveEntry& entry, const EntryNode& node) {
    return NodeKey(entry.dialect, entry.namespace_name(), entry.version(), node.id());
  };
  if (const LiveEntryPtr& entry = change.before) {
    service.entries.erase(entry);
    for (const EntryNode& node : entry->nodes) service.owners.erase(key(*entry, node));
    node_count_ -= entry->nodes.size();
  }
  if (const LiveEntryPtr& entry = change.after) {
    service.entries.insert(entry);
    for (const EntryNode& node : entry->nodes) service.owners.emplace(key(*entry, node), entry);
    node_count_ += entry->nodes.size();
  }
}

LiveEntryPtr NodeTable::Counterpart(const LiveEntryPtr& entry) const {
  const auto service = services_.find(ToAbsl(entry->name()));
  if (service == services_.end()) return nullptr;
  const auto found = service->second.entries.find(entry);
  return found == service->second.entries.end() ? nullptr : *found;
}

EntryChanges NodeTable::Since(const NodeTable& older, std::string_view name) const {
  EntryChanges changes;
  const auto add_missing = [&](const NodeTable& from, const NodeTable& other,
                               LiveEntryPtr EntryChange::* side) {
    const auto [first, end] = name.empty() ? std::pair(from.services_.begin(), from.services_.end())
                                           : from.services_.equal_range(ToAbsl(name));
    for (auto service = first; service != end; ++service) {
      for (const LiveEntryPtr& entry : service->second.entries) {
        if (other.Counterpart(entry) != entry) changes.emplace_back().*side = entry;
      }
    }
  };
  add_missing(older, *this, &EntryChange::before);
  add_missing(*this, older, &EntryChange::after);
  return changes;
}

}  // namespace podreg::internal
