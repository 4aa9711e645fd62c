// One pod's live entry, held compactly: what replicas have in common is stored once.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "podreg/registry/options.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

// Metadata as one string of lengths and bytes, a quarter of the size of a std::map.
using PackedMetadata = std::shared_ptr<const std::string>;

// The part of a service that its replicas nearly always agree on.
struct Shape {
  std::string name;
  std::string version;
  std::vector<Endpoint> endpoints;

  bool operator==(const Shape&) const = default;
};

struct EntryNode {
  std::string id;
  std::string address;
  PackedMetadata metadata;
};

// Immutable.
struct Entry {
  std::shared_ptr<const Shape> shape;
  PackedMetadata metadata;
  std::string namespace_name;
  std::string pod;
  absl::InlinedVector<EntryNode, 1> nodes;
  Dialect dialect;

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
  std::shared_ptr<const T> Intern(size_t hash, T value) {
    if (table_.size() >= sweep_at_) {
      absl::erase_if(table_, [](const auto& slot) { return slot.second.expired(); });
      sweep_at_ = 64 + table_.size() + (table_.size() / 4);
    }
    std::weak_ptr<const T>& slot = table_[hash];
    std::shared_ptr<const T> shared = slot.lock();
    // A collision only costs the sharing.
    if (!shared || *shared != value) slot = shared = std::make_shared<const T>(std::move(value));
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
  std::shared_ptr<const Entry> Make(Service service, const Object& pod, Dialect dialect);

 private:
  PackedMetadata Pack(const Metadata& metadata);

  Interner<Shape> shapes_;
  Interner<std::string> metadata_;
};

}  // namespace podreg::internal
