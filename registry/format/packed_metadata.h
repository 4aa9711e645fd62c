// Metadata as one string of lengths and bytes, a quarter of the size of a std::map.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

struct PackedMetadata {
  std::string text;

  void Append(std::string_view key, std::string_view value);

  // Sorts the keys, and keeps the last value of each. Equal metadata then has equal text.
  void Normalize();

  // It must be normalized.
  std::optional<std::string_view> Find(std::string_view key) const;
  void ForEach(absl::FunctionRef<void(std::string_view key, std::string_view value)> visit) const;
};

PackedMetadata Pack(const Metadata& metadata);

// Of a key that appears twice, the last value counts.
Metadata Unpack(std::string_view text);

}  // namespace podreg::internal
