// Pods from a Kubernetes API server.
#pragma once

#include <memory>

#include "podreg/registry/options.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// Sets the client unless it is set, and spells out the namespaces. Neither sends a request.
absl::Status SetUpClient(RegistryOptions& options);
// `options` must have been through that.
std::shared_ptr<PodAccess> MakeApiServerPods(const RegistryOptions& options);

}  // namespace podreg::internal
