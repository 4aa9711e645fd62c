// The "services" backend: Kubernetes Services, read from their EndpointSlices.
#pragma once

#include <memory>

#include "podreg/registry/registry.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<Registry>> OpenServices(RegistryOptions options);

}  // namespace podreg::internal
