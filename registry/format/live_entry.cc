#include "registry/format/live_entry.h"

namespace podreg::internal {
namespace {

bool SameEndpoints(const LiveEntry& a, const LiveEntry& b) {
  return a.endpoints == b.endpoints ||
         (a.endpoints && b.endpoints && a.endpoints->list == b.endpoints->list);
}

}  // namespace

Service LiveEntry::ToService() const {
  return {.name = std::string(name()),
          .version = std::string(version()),
          .metadata = Unpack(packed_metadata()),
          .endpoints = endpoints ? endpoints->list : std::vector<Endpoint>()};
}

Node LiveEntry::ToNode(const EntryNode& node) const {
  return {.id = std::string(node.id()),
          .address = std::string(node.address()),
          .metadata = Unpack(node.metadata->text),
          .pod = std::string(pod()),
          .namespace_name = std::string(namespace_name()),
          .pod_zone = std::string(pod_zone())};
}

bool LookAlike(const LiveEntry& a, const EntryNode& a_node, const LiveEntry& b,
               const EntryNode& b_node) {
  return a.packed_metadata() == b.packed_metadata() && a_node.id() == b_node.id() &&
         a_node.address() == b_node.address() && a_node.metadata->text == b_node.metadata->text &&
         a.name() == b.name() && a.version() == b.version() && SameEndpoints(a, b) &&
         a.pod() == b.pod() && a.pod_zone() == b.pod_zone() &&
         a.namespace_name() == b.namespace_name();
}

LiveEntryPtr LiveEntryFactory::Make(const PackedRecord& record, const EntrySite& site) {
  const std::array<std::string_view, 6> pieces{site.namespace_name,  site.pod,
                                               record.metadata.text, record.name,
                                               record.version,       site.pod_zone};
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  for (const PackedNode& node : record.nodes) size += node.id.size() + node.address.size();

  auto entry = std::make_shared<LiveEntry>();
  entry->text = std::make_unique_for_overwrite<char[]>(size);
  entry->dialect = site.dialect;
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
    kept.metadata = node_metadata_.Find(node.metadata.text);
    if (!kept.metadata) kept.metadata = node_metadata_.Add(node.metadata);
  }
  return entry;
}

}  // namespace podreg::internal
