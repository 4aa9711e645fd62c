// Metadata as one string of lengths and bytes, a quarter of the size of a std::map.
#pragma once

#include <string>
#include <string_view>

#include "podreg/registry/service.h"

namespace podreg::internal {

struct PackedMetadata {
  std::string text;

  void Append(std::string_view key, std::string_view value);

  // Sorts the keys, and keeps the last value of each. Equal metadata then has equal text.
  void Normalize();
};

// Of a key that appears twice, the last value counts.
Metadata Unpack(std::string_view text);

}  // namespace podreg::internal
