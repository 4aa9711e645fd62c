#include "registry/format/entry.h"

#include "registry/format/port.h"

namespace podreg::internal {

Service Entry::ToService() const {
  return {.name = std::string(name()),
          .version = version,
          .metadata = Unpack(metadata->text),
          .endpoints = endpoints ? endpoints->list : std::vector<Endpoint>()};
}

EntryPtr InZone(const Entry& entry, std::string_view zone) {
  PackedRecord record{.name = std::string(entry.name()), .version = entry.version};
  for (const EntryNode& node : entry.nodes)
    record.nodes.push_back(
        {.id = std::string(node.id()), .address = std::string(node.address()), .metadata = {}});
  const std::shared_ptr<Entry> copy =
      EntryFactory().Make(record, {entry.namespace_name(), entry.pod(), zone, entry.dialect});
  for (size_t i = 0; i < entry.nodes.size(); ++i) copy->nodes[i].metadata = entry.nodes[i].metadata;
  copy->ready = entry.ready;
  copy->facts = entry.facts;
  copy->metadata = entry.metadata;
  copy->endpoints = entry.endpoints;
  if (entry.faults) copy->faults = std::make_unique<const EntryFaults>(*entry.faults);
  return copy;
}

Node Claim::ToNode() const {
  return {.id = std::string(node->id()),
          .address = std::string(node->address()),
          .metadata = Unpack(node->metadata->text),
          .pod = std::string(entry->pod()),
          .namespace_name = std::string(entry->namespace_name()),
          .pod_zone = std::string(entry->pod_zone())};
}

std::optional<std::string_view> Entry::FindMetadata(const EntryNode& node,
                                                    std::string_view key) const {
  const std::optional<std::string_view> own = node.metadata->Find(key);
  return own ? own : metadata->Find(key);
}

bool LookAlike(const Entry& a, const Entry& b) {
  return &a == &b || (a.metadata->text == b.metadata->text && a.pod() == b.pod() &&
                      a.version == b.version && a.name() == b.name() &&
                      a.pod_zone() == b.pod_zone() && a.namespace_name() == b.namespace_name() &&
                      (a.endpoints == b.endpoints ||
                       (a.endpoints && b.endpoints && a.endpoints->list == b.endpoints->list)));
}

bool LookAlike(const Claim& a, const Claim& b) {
  return a.node->id() == b.node->id() && a.node->address() == b.node->address() &&
         LookAlike(*a.entry, *b.entry) && a.node->metadata->text == b.node->metadata->text;
}

std::shared_ptr<const PackedMetadata> EntryFactory::Share(const PackedMetadata& metadata) {
  std::shared_ptr<const PackedMetadata> known = metadata_.Find(metadata.text);
  return known ? std::move(known) : metadata_.Add(metadata);
}

std::shared_ptr<Entry> EntryFactory::Make(const PackedRecord& record, const EntrySite& site) {
  const std::array<std::string_view, 4> pieces{site.namespace_name, site.pod, record.name,
                                               site.pod_zone};
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  for (const PackedNode& node : record.nodes) size += node.id.size() + node.address.size();

  auto entry = std::make_shared<Entry>();
  entry->text = std::make_unique_for_overwrite<char[]>(size);
  entry->dialect = site.dialect;
  entry->version = record.version;
  entry->metadata = Share(record.metadata);
  entry->endpoints = record.endpoints;
  char* next = entry->text.get();
  const auto keep = [&](std::string_view piece) {
    next += piece.copy(next, piece.size());
    return static_cast<uint32_t>(piece.size());
  };
  uint32_t end = 0;
  for (size_t i = 0; i < pieces.size(); ++i) entry->piece_ends[i] = end += keep(pieces[i]);
  for (const PackedNode& node : record.nodes) {
    EntryNode& kept = entry->nodes.emplace_back();
    kept.text = next;
    kept.id_size = keep(node.id);
    kept.address_size = keep(node.address);
    kept.metadata = Share(node.metadata);
  }
  entry->facts.several_ports = HasSeveralPorts(*entry);
  return entry;
}

}  // namespace podreg::internal
