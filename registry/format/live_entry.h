// One pod's live entry, held compactly: what replicas have in common is stored once.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "podreg/registry/options.h"
#include "registry/format/decode.h"

namespace podreg::internal {

struct EntryNode {
  // The id and then the address, in its entry's text.
  const char* text;
  uint32_t id_size;
  uint32_t address_size;
  std::shared_ptr<const PackedMetadata> metadata;

  std::string_view id() const { return {text, id_size}; }
  std::string_view address() const { return {text + id_size, address_size}; }
};

// Immutable.
struct LiveEntry {
  // The pieces below, and then the text of the nodes.
  std::unique_ptr<char[]> text;
  std::array<uint32_t, 6> piece_ends;
  Dialect dialect;
  // Null if there are none.
  std::shared_ptr<const SharedEndpoints> endpoints;
  // Sorted by id.
  absl::InlinedVector<EntryNode, 1> nodes;

  std::string_view Piece(size_t index) const {
    return {text.get() + (index == 0 ? 0 : piece_ends[index - 1]), text.get() + piece_ends[index]};
  }
  std::string_view namespace_name() const { return Piece(0); }
  std::string_view pod() const { return Piece(1); }
  std::string_view packed_metadata() const { return Piece(2); }
  std::string_view name() const { return Piece(3); }
  std::string_view version() const { return Piece(4); }
  std::string_view pod_zone() const { return Piece(5); }

  // Of the entries that claim a node, the lowest wins.
  auto origin() const { return std::tuple(namespace_name(), pod(), dialect); }

  // Without its nodes.
  Service ToService() const;
  Node ToNode(const EntryNode& node) const;
};

using LiveEntryPtr = std::shared_ptr<const LiveEntry>;

// Whether a reader could tell the two nodes, or their entries, apart.
bool LookAlike(const LiveEntry& a, const EntryNode& a_node, const LiveEntry& b,
               const EntryNode& b_node);

// Where an entry was found.
struct EntrySite {
  std::string_view namespace_name{};
  std::string_view pod{};
  std::string_view pod_zone{};
  Dialect dialect = Dialect::kMicroMu;
};

// Not thread-safe.
class LiveEntryFactory {
 public:
  // The record's nodes must be complete, distinct and sorted.
  LiveEntryPtr Make(const PackedRecord& record, const EntrySite& site);

 private:
  Interner<PackedMetadata> node_metadata_;
};

}  // namespace podreg::internal
