// What a service's policy makes of a version's share, and of a node's weight.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "podreg/registry/policy.h"

namespace podreg::internal {

using PolicyPtr = std::shared_ptr<const Policy>;

// That of a service which has none.
const PolicyPtr& NoPolicy();

struct Share {
  enum class Source : uint8_t { kPod, kAborted, kPromoted, kRetired, kSplit };

  bool stands_by = false;
  // Unset if there is none, or it stands by.
  std::optional<double> percent{};
  Source source = Source::kPod;

  bool at_zero() const { return percent == 0.0; }
  auto operator<=>(const Share&) const = default;
};

// Rule 1 of the plan. `own` is what the pod states.
Share ShareUnder(const Policy& policy, bool promoted_has_pod, std::string_view version,
                 const Share& own);

// For a version that no pod has: the one that it spells otherwise, as "v2" does "2"; and one that
// it is short for, as "1.4" is for "1.4.2".
std::optional<std::string> VersionSpelledAs(std::string_view written, const Policy::Names& present);
std::optional<std::string> VersionShortenedTo(std::string_view written,
                                              const Policy::Names& present);

// Unix seconds. It goes by the steady clock from its first call, so it never jumps.
uint32_t UnixNow();

// The part of its weight that a node has at `now`, from 0.1 to 1. A `ready_since` of 0 is long ago.
double WarmthAt(uint32_t now, uint32_t ready_since, Duration warmup);

}  // namespace podreg::internal
