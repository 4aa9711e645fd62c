// The backends that podreg's own programs read from.
#pragma once

#include <memory>
#include <string_view>

#include "registry/read/indexed_registry.h"
#include "registry/sources/node_zones.h"

namespace podreg::internal {

// As OpenRegistry. `backend` must be "kubernetes" or "services". `zones` is as for
// MakeApiServerPods.
absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenBuiltIn(
    std::string_view backend, RegistryOptions options,
    const std::shared_ptr<const NodeZones>& zones = nullptr);

}  // namespace podreg::internal
