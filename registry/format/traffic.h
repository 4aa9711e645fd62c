// The metadata that says where calls go.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podreg/registry/plan.h"
#include "registry/format/entry.h"

namespace podreg::internal {

// Those that mean something in a version's metadata.
inline constexpr std::array kTrafficKeys{
    "weight", "zone", "podreg.share", "podreg.retries", "podreg.retry-on", "podreg.eject"};

// What a node's own pod states.
struct Traffic {
  // In percent.
  std::optional<double> share{};
  double weight = 1;
  // It points into the node's entry. Empty if nothing gives it.
  std::string_view zone{};
  CallPolicy policy{};
};

// A value that makes no sense counts as absent, and adds a sentence to `problems`.
Traffic ReadTraffic(const Claim& claim, std::vector<std::string>& problems);

}  // namespace podreg::internal
