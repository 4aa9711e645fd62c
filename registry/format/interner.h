// Stores what replicas have in common once.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace podreg::internal {

// Finds a value by its member `text`, for as long as someone holds that value. Not thread-safe.
template <typename T>
class Interner {
 public:
  // Null if there is none.
  std::shared_ptr<const T> Find(std::string_view text) const {
    const auto place = table_.find(std::hash<std::string_view>()(text));
    if (place == table_.end()) return nullptr;
    std::shared_ptr<const T> value = place->second.lock();
    return value && value->text == text ? value : nullptr;
  }

  std::shared_ptr<const T> Add(T value) {
    if (table_.size() >= sweep_at_) {
      absl::erase_if(table_, [](const auto& place) { return place.second.expired(); });
      sweep_at_ = 64 + table_.size() + (table_.size() / 4);
    }
    auto shared = std::make_shared<const T>(std::move(value));
    // A collision only costs the sharing.
    table_[std::hash<std::string_view>()(shared->text)] = shared;
    return shared;
  }

 private:
  absl::flat_hash_map<size_t, std::weak_ptr<const T>> table_;
  size_t sweep_at_ = 0;
};

}  // namespace podreg::internal
