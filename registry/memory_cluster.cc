#include "absl/strings/str_split.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "client/decode/decoder.h"
#include "client/scope.h"
#include "podreg/registry/memory.h"
#include "registry/pod_registry.h"
#include "registry/sources/memory_pods.h"

namespace podreg {
namespace {

// From "9000/grpc,8000" to the form of Object::pod_ports().
absl::StatusOr<std::string> DeclaredPorts(const RegistryOptions& options) {
  std::string ports;
  const auto given = options.extra.find("container-ports");
  if (given == options.extra.end()) return ports;
  for (const absl::string_view port : absl::StrSplit(given->second, ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(port, absl::MaxSplits('/', 1));
    const auto& [number, name] = parts;
    const std::string address = "pod:" + number;
    const std::optional<internal::HostPort> parsed = internal::SplitAddress(address);
    if (!parsed || parsed->host != "pod" || name.find('/') != std::string::npos) {
      return internal::Invalid("container-ports has ", internal::Quote(internal::ToStd(port)),
                               "; write each as PORT or PORT/NAME, with commas between");
    }
    internal::AddPort(parsed->number, "TCP", name, ports);
  }
  return ports;
}

}  // namespace

MemoryCluster::MemoryCluster() : pods_(std::make_shared<internal::MemoryPods>()) {}

absl::StatusOr<std::shared_ptr<Registry>> MemoryCluster::AddPod(
    const std::string& name, const std::optional<std::string>& ip,
    const RegistryOptions& options) const {
  PODREG_RETURN_IF_ERROR(internal::CheckName("pod", name));
  PODREG_ASSIGN_OR_RETURN(std::string ports, DeclaredPorts(options));
  PODREG_ASSIGN_OR_RETURN(const ObjectPtr pod, pods_->Add(name, ip, std::move(ports)));
  auto registry = internal::MakePodRegistry(internal::AccessFrom(pods_, *pod),
                                            {.dialects = options.dialects,
                                             .include_not_ready = options.include_not_ready,
                                             .single_view = true});
  if (!registry.ok()) RemovePod(name).IgnoreError();
  return registry;
}

absl::Status MemoryCluster::SetReady(const std::string& name, bool ready) const {
  const auto set = [&](internal::MemoryPod& pod) {
    if (!std::exchange(pod.ready, ready)) pod.ready_since = internal::UnixNow();
    return absl::OkStatus();
  };
  return pods_->Change(name, set).status();
}

void MemoryCluster::AnnotateService(const std::string& name, const std::string& key,
                                    const std::optional<std::string>& value) const {
  pods_->services()->Put(internal::kMemoryNamespace, name, {{key, value}});
}

absl::Status MemoryCluster::RemovePod(const std::string& name) const { return pods_->Remove(name); }

}  // namespace podreg
