// The "kubernetes" backend.
#pragma once

#include <memory>

#include "podreg/registry/registry.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<Registry>> OpenKubernetes(RegistryOptions options);

}  // namespace podreg::internal
