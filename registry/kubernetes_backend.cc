#include "registry/kubernetes_backend.h"

#include "client/base/status.h"
#include "registry/pod_registry.h"
#include "registry/remote/remote_registry.h"
#include "registry/sources/api_server_pods.h"

namespace podreg::internal {
namespace {

absl::StatusOr<std::shared_ptr<Registry>> OpenDirectly(RegistryOptions options) {
  if (!options.client) {
    PODREG_ASSIGN_OR_RETURN(options.client, Connect(options.connection));
  }
  options.connection = options.client->options();
  PODREG_ASSIGN_OR_RETURN(const auto pods, MakeApiServerPods(options));
  return MakePodRegistry(pods, std::move(options));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> OpenKubernetes(RegistryOptions options) {
  if (options.daemon.empty()) options.daemon = Env("PODREG_DAEMON");
  if (options.daemon.empty()) return OpenDirectly(std::move(options));
  return MakeRemoteRegistry(std::move(options), OpenDirectly);
}

}  // namespace podreg::internal
