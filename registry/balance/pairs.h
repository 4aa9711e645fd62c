// The list "(KEY=VALUE,...)" that ends a target or an address.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

// Takes the list off the end of `text`, and gives the pairs; none unless it ends in ')'.
absl::StatusOr<Metadata> TakePairs(std::string_view& text);

}  // namespace podreg::internal
