#include "registry/kubernetes_backend.h"

#include "client/base/status.h"
#include "registry/pod_registry.h"
#include "registry/sources/api_server_pods.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<Registry>> OpenKubernetes(RegistryOptions options) {
  if (!options.client) {
    PODREG_ASSIGN_OR_RETURN(options.client, Connect(options.connection));
  }
  options.connection = options.client->options();
  PODREG_ASSIGN_OR_RETURN(const auto pods, MakeApiServerPods(options));
  return MakePodRegistry(pods, std::move(options));
}

}  // namespace podreg::internal
