// Lets a hash set of objects, or of what is kept of them, be searched by namespace and name.
#pragma once

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "podreg/client/object.h"

namespace podreg::internal {

using ObjectKey = std::pair<std::string_view, std::string_view>;

inline ObjectKey KeyOf(const ObjectKey& key) { return key; }
template <typename Item>
ObjectKey KeyOf(const std::shared_ptr<const Item>& item) {
  return {item->namespace_name(), item->name()};
}

struct ObjectKeyHash {
  using is_transparent = void;
  template <typename T>
  size_t operator()(const T& value) const {
    return absl::Hash<ObjectKey>()(KeyOf(value));
  }
};

struct ObjectKeyEqual {
  using is_transparent = void;
  template <typename A, typename B>
  bool operator()(const A& a, const B& b) const {
    return KeyOf(a) == KeyOf(b);
  }
};

template <typename T>
using ObjectSet = absl::flat_hash_set<T, ObjectKeyHash, ObjectKeyEqual>;

}  // namespace podreg::internal
