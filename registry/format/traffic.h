// The metadata that says where calls go.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podreg/registry/plan.h"
#include "registry/format/directions.h"
#include "registry/format/entry.h"

namespace podreg::internal {

// What a node's own pod states.
struct Traffic {
  // It stands by if it cannot be read.
  Share share{};
  double weight = 1;
  // It points into the node's entry. Empty if nothing gives it.
  std::string_view zone{};
  CallPolicy policy{};
};

// Each key or value that it does not take as written adds a sentence to `problems`.
Traffic ReadTraffic(const Claim& claim, std::vector<std::string>& problems);

}  // namespace podreg::internal
