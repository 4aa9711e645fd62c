// A cluster in memory, for your own tests.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"

namespace podreg {

namespace internal {
class MemoryPods;
}  // namespace internal

// Its registries follow the rules of the Kubernetes backend and share one view, which changes
// before the call that changed it returns. By then a Watcher has the result, but a subscription's
// callback may have yet to run. OpenRegistry("memory") gives such a cluster with one pod.
// Thread-safe. Copies share the cluster, and its registries keep it alive.
class MemoryCluster {
 public:
  MemoryCluster();

  // Adds a running, ready pod in the namespace "default", and returns the registry that a process
  // in it would open. Without an `ip`, it gets the first from 127.0.0.1 up that no pod has had.
  // Of `options`, only the dialects, include_not_ready and extra["container-ports"] apply. The last
  // is what the pod declares, which the Kratos dialect needs: "9000/grpc,8000", with optional
  // names.
  absl::StatusOr<std::shared_ptr<Registry>> AddPod(const std::string& name,
                                                   const std::optional<std::string>& ip = {},
                                                   const RegistryOptions& options = {}) const;

  // Both give NotFound if there is no such pod.
  absl::Status SetReady(const std::string& name, bool ready) const;
  absl::Status RemovePod(const std::string& name) const;

  // As "kubectl annotate" does for a Kubernetes Service, which it creates if there is none. No
  // value removes the key. Registry::ChangePolicy works here too.
  void AnnotateService(const std::string& name, const std::string& key,
                       const std::optional<std::string>& value) const;

 private:
  std::shared_ptr<internal::MemoryPods> pods_;
};

}  // namespace podreg
