#include "registry/format/node.h"

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

bool NeedsPodIp(const std::optional<HostPort>& address) {
  return address && (address->host.empty() || address->host == "0.0.0.0" || address->host == "::");
}

}  // namespace

std::string IdOnPod(std::string_view id, const Object& pod) {
  return Cat(id, "-", pod.name(), ".", pod.namespace_name());
}

std::string CompletedId(const std::string& id, std::string_view address, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  if (id.empty()) return Cat(pod.name(), ".", pod.namespace_name(), ":", parts ? parts->port : "");
  return NeedsPodIp(parts) ? IdOnPod(id, pod) : id;
}

bool CompleteNode(std::string& id, std::string& address, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  if (!parts || !NeedsPodIp(parts)) {
    if (id.empty()) id = CompletedId(id, address, pod);
    return true;
  }
  const std::string completed = JoinHostPort(pod.pod_ip(), parts->port);
  if (NeedsPodIp(SplitAddress(completed))) return false;
  id = CompletedId(id, address, pod);
  address = completed;
  return true;
}

}  // namespace podreg::internal
