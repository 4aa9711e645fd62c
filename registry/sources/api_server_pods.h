// Pods from a Kubernetes API server.
#pragma once

#include <memory>

#include "podreg/registry/options.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// `options.client` must be set. It sends no request.
absl::StatusOr<std::shared_ptr<PodAccess>> MakeApiServerPods(const RegistryOptions& options);

}  // namespace podreg::internal
