// The backends that podreg's own programs read from.
#pragma once

#include <memory>
#include <string_view>

#include "registry/read/indexed_registry.h"

namespace podreg::internal {

// As OpenRegistry. `backend` must be "kubernetes" or "services".
absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenBuiltIn(std::string_view backend,
                                                             RegistryOptions options);

}  // namespace podreg::internal
