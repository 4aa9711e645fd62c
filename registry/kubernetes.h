// The Kubernetes backend.
#pragma once

#include <memory>

#include "podreg/registry/registry.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<Registry>> OpenKubernetes(const RegistryOptions& options);

}  // namespace podreg::internal
