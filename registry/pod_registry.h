// The registry whose records are annotations on pods, wherever those are kept.
#pragma once

#include <memory>

#include "registry/read/indexed_registry.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<IndexedRegistry>> MakePodRegistry(
    const std::shared_ptr<PodAccess>& pods, RegistryOptions options, BackendFactory open = {});

}  // namespace podreg::internal
