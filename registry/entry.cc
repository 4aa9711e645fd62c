#include "registry/entry.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/hash/hash.h"

namespace podreg {

// NOLINTBEGIN(misc-use-internal-linkage): argument-dependent lookup must find these
template <typename Hash>
Hash AbslHashValue(Hash hash, const Value& value) {
  hash = Hash::combine(std::move(hash), value.name, value.type, value.values.size());
  for (const Value& child : value.values) hash = AbslHashValue(std::move(hash), child);
  return hash;
}

template <typename Hash>
Hash AbslHashValue(Hash hash, const Endpoint& endpoint) {
  if (endpoint.request) hash = Hash::combine(std::move(hash), *endpoint.request);
  if (endpoint.response) hash = Hash::combine(std::move(hash), *endpoint.response);
  return Hash::combine(std::move(hash), endpoint.name, endpoint.metadata);
}
// NOLINTEND(misc-use-internal-linkage)

namespace internal {
namespace {

void AppendPiece(std::string_view piece, std::string& packed) {
  const auto size = static_cast<uint32_t>(piece.size());
  packed.append(reinterpret_cast<const char*>(&size), sizeof size).append(piece);
}

std::string_view TakePiece(std::string_view& packed) {
  uint32_t size = 0;
  std::memcpy(&size, packed.data(), sizeof size);
  const std::string_view piece = packed.substr(sizeof size, size);
  packed.remove_prefix(sizeof size + size);
  return piece;
}

Metadata Unpack(std::string_view packed) {
  Metadata metadata;
  while (!packed.empty()) {
    const std::string_view key = TakePiece(packed);
    metadata.emplace_hint(metadata.end(), key, TakePiece(packed));
  }
  return metadata;
}

template <typename T>
bool Equal(const std::shared_ptr<const T>& a, const std::shared_ptr<const T>& b) {
  return a == b || *a == *b;
}

}  // namespace

Service Entry::ToService() const {
  return {.name = shape->name,
          .version = shape->version,
          .metadata = Unpack(packed_metadata()),
          .endpoints = shape->endpoints};
}

Node Entry::ToNode(const EntryNode& node) const {
  return {.id = std::string(node.id()),
          .address = std::string(node.address()),
          .metadata = Unpack(*node.packed_metadata),
          .pod = std::string(pod()),
          .namespace_name = std::string(namespace_name())};
}

bool LookAlike(const Entry& a, const EntryNode& a_node, const Entry& b, const EntryNode& b_node) {
  return a.packed_metadata() == b.packed_metadata() && a_node.id() == b_node.id() &&
         a_node.address() == b_node.address() &&
         Equal(a_node.packed_metadata, b_node.packed_metadata) && Equal(a.shape, b.shape) &&
         a.pod() == b.pod() && a.namespace_name() == b.namespace_name();
}

const std::string& EntryFactory::Pack(const Metadata& metadata) {
  packed_.clear();
  for (const auto& [key, value] : metadata) {
    AppendPiece(key, packed_);
    AppendPiece(value, packed_);
  }
  return packed_;
}

std::shared_ptr<const Entry> EntryFactory::Make(Service&& service, const Object& pod,
                                                Dialect dialect) {
  auto entry = std::make_shared<Entry>();
  const std::string& metadata = Pack(service.metadata);
  size_t size = metadata.size() + pod.namespace_name().size() + pod.name().size();
  for (const Node& node : service.nodes) size += node.id.size() + node.address.size();
  entry->text = std::make_unique<char[]>(size);
  char* next = entry->text.get();
  const auto keep = [&](std::string_view piece) {
    next += piece.copy(next, piece.size());
    return static_cast<uint32_t>(piece.size());
  };
  entry->namespace_size = keep(pod.namespace_name());
  entry->pod_size = keep(pod.name());
  entry->metadata_size = keep(metadata);
  entry->dialect = dialect;
  for (const Node& node : service.nodes) {
    EntryNode& kept = entry->nodes.emplace_back();
    kept.text = next;
    kept.id_size = keep(node.id);
    kept.address_size = keep(node.address);
    const std::string& packed = Pack(node.metadata);
    kept.packed_metadata = node_metadata_.Intern(absl::HashOf(packed), packed);
  }
  const size_t hash = absl::HashOf(service.name, service.version, service.endpoints);
  entry->shape = shapes_.Intern(hash, {.name = std::move(service.name),
                                       .version = std::move(service.version),
                                       .endpoints = std::move(service.endpoints)});
  return entry;
}

}  // namespace internal
}  // namespace podreg
