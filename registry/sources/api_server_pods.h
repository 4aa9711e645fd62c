// Pods from a Kubernetes API server.
#pragma once

#include <memory>

#include "podreg/registry/options.h"
#include "registry/sources/node_zones.h"

namespace podreg::internal {

// Sets the client unless it is set, and spells out the namespaces. Neither sends a request.
absl::Status SetUpClient(RegistryOptions& options);
// `options` must have been through that. Without `zones`, a pod's zone is its label alone.
std::shared_ptr<PodAccess> MakeApiServerPods(const RegistryOptions& options,
                                             std::shared_ptr<const NodeZones> zones = nullptr);

}  // namespace podreg::internal
