// Lets a hash set of objects, or of things that hold one, be searched by namespace and name.
#pragma once

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "podreg/client/object.h"

namespace podreg::internal {

using ObjectKey = std::pair<std::string_view, std::string_view>;

inline ObjectKey KeyOf(const ObjectKey& key) { return key; }
inline ObjectKey KeyOf(const ObjectPtr& object) {
  return {object->namespace_name(), object->name()};
}
template <typename Holder>
auto KeyOf(const Holder& holder) -> decltype(KeyOf(holder.object)) {
  return KeyOf(holder.object);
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
