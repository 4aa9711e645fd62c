#include "client/base/status.h"
#include "client/scope.h"
#include "podreg/registry/memory.h"
#include "registry/pod_registry.h"
#include "registry/sources/memory_pods.h"

namespace podreg {

MemoryCluster::MemoryCluster() : pods_(std::make_shared<internal::MemoryPods>()) {}

absl::StatusOr<std::shared_ptr<Registry>> MemoryCluster::AddPod(
    const std::string& name, const std::optional<std::string>& ip,
    const RegistryOptions& options) const {
  PODREG_RETURN_IF_ERROR(internal::CheckName("pod", name));
  PODREG_ASSIGN_OR_RETURN(const ObjectPtr pod, pods_->Add(name, ip));
  auto registry = internal::MakePodRegistry(internal::AccessFrom(pods_, *pod),
                                            {.dialects = options.dialects,
                                             .include_not_ready = options.include_not_ready,
                                             .single_view = true});
  if (!registry.ok()) RemovePod(name).IgnoreError();
  return registry;
}

absl::Status MemoryCluster::SetReady(const std::string& name, bool ready) const {
  const auto set = [&](internal::MemoryPod& pod) {
    pod.ready = ready;
    return absl::OkStatus();
  };
  return pods_->Change(name, set).status();
}

absl::Status MemoryCluster::RemovePod(const std::string& name) const { return pods_->Remove(name); }

}  // namespace podreg
