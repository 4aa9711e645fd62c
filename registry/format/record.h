// What an annotation holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "podreg/registry/service.h"

namespace podreg::internal {

// go-micro describes messages to a depth of 3.
inline constexpr size_t kMaxValueDepth = 32;

// What an announcement adds to its entry: the restart fence.
struct Stamp {
  int64_t restarts = 0;
  std::string owner{};
};

struct Record {
  Service service{};
  std::optional<Stamp> stamp{};
};

}  // namespace podreg::internal
