// The "services" backend: Kubernetes Services, read from their EndpointSlices.
#pragma once

#include <memory>

#include "registry/read/indexed_registry.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenServices(RegistryOptions options);

}  // namespace podreg::internal
