// A registry's reads, narrowed to a target.
#pragma once

#include <string>
#include <string_view>

#include "podreg/registry/registry.h"
#include "podreg/registry/target.h"

namespace podreg::program {

// Filter::Add for the text "KEY=VALUE". An error names `option`.
absl::Status AddPair(std::string_view option, const std::string& pair, Filter& filter);

// The snapshot of the target's service. NotFound, which says why, unless a live node matches.
absl::StatusOr<Snapshot> GetMatching(Registry& registry, const Target& target);

// Adds UnclosedFilterHint to a lookup's NotFound.
absl::StatusOr<Snapshot> WithHint(absl::StatusOr<Snapshot> found, const Target& target);
absl::Status NoneMatches(const Target& target);

// To append to a message: a name may hold a '(', but more often a filter has lost its end.
std::string UnclosedFilterHint(std::string_view name);

}  // namespace podreg::program
