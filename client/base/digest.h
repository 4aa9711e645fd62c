// Tells whether some values have changed, without keeping them.
#pragma once

#include <cstddef>
#include <tuple>

#include "absl/hash/hash.h"

namespace podreg::internal {

// It differs from process to process.
template <typename... Parts>
size_t Digest(const Parts&... parts) {
  return absl::Hash<std::tuple<const Parts&...>>()(std::tie(parts...));
}

}  // namespace podreg::internal
