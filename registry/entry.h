// One pod's live entry, held compactly: what replicas have in common is stored once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "podreg/registry/options.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

// The part of a service that its replicas nearly always agree on.
struct Shape {
  std::string name;
  std::string version;
  std::vector<Endpoint> endpoints;

  bool operator==(const Shape&) const = default;
};

// Metadata is packed into one string of lengths and bytes, a quarter of the size of a std::map.
struct EntryNode {
  // The id and then the address, in its entry's text.
  const char* text;
  uint32_t id_size;
  uint32_t address_size;
  std::shared_ptr<const std::string> packed_metadata;

  std::string_view id() const { return {text, id_size}; }
  std::string_view address() const { return {text + id_size, address_size}; }
};

// Immutable.
struct Entry {
  // The namespace, the pod and the packed metadata, and then the text of the nodes.
  std::unique_ptr<char[]> text;
  uint32_t namespace_size;
  uint32_t pod_size;
  uint32_t metadata_size;
  Dialect dialect;
  std::shared_ptr<const Shape> shape;
  absl::InlinedVector<EntryNode, 1> nodes;

  std::string_view namespace_name() const { return {text.get(), namespace_size}; }
  std::string_view pod() const { return {text.get() + namespace_size, pod_size}; }
  std::string_view packed_metadata() const {
    return {text.get() + namespace_size + pod_size, metadata_size};
  }

  // Of the entries that claim a node, the lowest wins.
  auto origin() const { return std::tuple(namespace_name(), pod(), dialect); }

  // Without its nodes.
  Service ToService() const;
  Node ToNode(const EntryNode& node) const;
};

// Whether a reader could tell the two nodes, or their entries, apart.
bool LookAlike(const Entry& a, const EntryNode& a_node, const Entry& b, const EntryNode& b_node);

// Hands out one copy of each distinct value for as long as someone holds it.
template <typename T>
class Interner {
 public:
  std::shared_ptr<const T> Intern(size_t hash, const T& value) {
    if (table_.size() >= sweep_at_) {
      absl::erase_if(table_, [](const auto& slot) { return slot.second.expired(); });
      sweep_at_ = 64 + table_.size() + (table_.size() / 4);
    }
    std::weak_ptr<const T>& slot = table_[hash];
    std::shared_ptr<const T> shared = slot.lock();
    // A collision only costs the sharing.
    if (!shared || *shared != value) slot = shared = std::make_shared<const T>(value);
    return shared;
  }

 private:
  absl::flat_hash_map<size_t, std::weak_ptr<const T>> table_;
  size_t sweep_at_ = 0;
};

// Not thread-safe.
class EntryFactory {
 public:
  // The nodes of `service` must be complete and distinct.
  std::shared_ptr<const Entry> Make(Service&& service, const Object& pod, Dialect dialect);

 private:
  // The result lasts until the next call.
  const std::string& Pack(const Metadata& metadata);

  std::string packed_;
  Interner<Shape> shapes_;
  Interner<std::string> node_metadata_;
};

}  // namespace podreg::internal
