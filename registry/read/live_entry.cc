#include "registry/read/live_entry.h"

namespace podreg::internal {
namespace {

bool SameEndpoints(const LiveEntry& a, const LiveEntry& b) {
  return a.endpoints == b.endpoints ||
         (a.endpoints && b.endpoints && a.endpoints->list == b.endpoints->list);
}

}  // namespace

void LiveEntry::FillService(Service& out) const {
  out.name = name();
  out.version = version();
  Unpack(packed_metadata(), out.metadata);
}

void LiveEntry::FillNode(const EntryNode& node, Node& out) const {
  out.id = node.id();
  out.address = node.address();
  Unpack(node.metadata->text, out.metadata);
  out.pod = pod();
  out.namespace_name = namespace_name();
}

bool LookAlike(const LiveEntry& a, const EntryNode& a_node, const LiveEntry& b,
               const EntryNode& b_node) {
  return a.packed_metadata() == b.packed_metadata() && a_node.id() == b_node.id() &&
         a_node.address() == b_node.address() && a_node.metadata->text == b_node.metadata->text &&
         a.name() == b.name() && a.version() == b.version() && SameEndpoints(a, b) &&
         a.pod() == b.pod() && a.namespace_name() == b.namespace_name();
}

LiveEntryPtr LiveEntryFactory::Make(const PackedRecord& record, const Object& pod,
                                    Dialect dialect) {
  const std::array<std::string_view, 5> pieces{pod.namespace_name(), pod.name(),
                                               record.metadata.text, record.name, record.version};
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  for (const PackedNode& node : record.nodes) size += node.id.size() + node.address.size();

  auto entry = std::make_shared<LiveEntry>();
  entry->text = std::make_unique_for_overwrite<char[]>(size);
  entry->dialect = dialect;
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
