// The table behind OpenRegistry.
#include "registry/backends.h"

#include "absl/strings/str_join.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "podreg/registry/memory.h"
#include "registry/pod_registry.h"
#include "registry/remote/remote_registry.h"
#include "registry/services/services_backend.h"
#include "registry/sources/api_server_pods.h"

namespace podreg {
namespace internal {
namespace {

absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenDirectly(
    const std::shared_ptr<const NodeZones>& zones, RegistryOptions options) {
  PODREG_RETURN_IF_ERROR(SetUpClient(options));
  return MakePodRegistry(MakeApiServerPods(options, zones), options,
                         std::bind_front(OpenDirectly, zones));
}

}  // namespace

absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenBuiltIn(
    std::string_view backend, RegistryOptions options,
    const std::shared_ptr<const NodeZones>& zones) {
  if (backend == "services") return OpenServices(std::move(options));
  if (options.daemon.empty()) options.daemon = Env("PODREG_DAEMON");
  if (options.daemon.empty()) return OpenDirectly(zones, std::move(options));
  return MakeRemoteRegistry(std::move(options), std::bind_front(OpenDirectly, zones));
}

}  // namespace internal

namespace {

absl::StatusOr<std::shared_ptr<Registry>> OpenMemory(const RegistryOptions& options) {
  return MemoryCluster().AddPod(options.pod.empty() ? "local" : options.pod, {}, options);
}

BackendFactory BuiltIn(const char* backend) {
  return
      [backend](const RegistryOptions& options) { return internal::OpenBuiltIn(backend, options); };
}

struct Backends {
  internal::Mutex mutex;
  std::map<std::string, BackendFactory, std::less<>> factories ABSL_GUARDED_BY(mutex){
      {"kubernetes", BuiltIn("kubernetes")},
      {"memory", OpenMemory},
      {"services", BuiltIn("services")}};
};

Backends& TheBackends() {
  static auto* const backends = new Backends;
  return *backends;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> OpenRegistry(std::string_view backend,
                                                       const RegistryOptions& options) {
  Backends& backends = TheBackends();
  internal::MutexLock lock(backends.mutex);
  const auto found = backends.factories.find(backend);
  if (found == backends.factories.end()) {
    const auto name = [](std::string* out, const auto& entry) { *out += entry.first; };
    return internal::Invalid("there is no registry backend ", internal::Quote(backend),
                             "; there are: ", absl::StrJoin(backends.factories, ", ", name));
  }
  // Entries are never removed, and a factory may open another backend.
  lock.Unlock();
  return found->second(options);
}

absl::Status AddBackend(const std::string& name, BackendFactory factory) {
  if (name.empty() || !factory) return internal::Invalid("a backend needs a name and a factory");
  Backends& backends = TheBackends();
  const internal::MutexLock lock(backends.mutex);
  BackendFactory& place = backends.factories[name];
  if (place)
    return absl::AlreadyExistsError("there is a registry backend " + internal::Quote(name));
  place = std::move(factory);
  return absl::OkStatus();
}

}  // namespace podreg
