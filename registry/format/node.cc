#include "registry/format/node.h"

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

Wildcard WildcardIn(const std::optional<HostPort>& address) {
  if (!address) return Wildcard::kNone;
  if (address->host == "0.0.0.0") return Wildcard::kIpv4;
  return address->host.empty() || address->host == "::" ? Wildcard::kFirstIp : Wildcard::kNone;
}

std::string_view IpFor(Wildcard wildcard, const Object& pod) {
  const bool second_is_ipv4 =
      !pod.pod_second_ip().empty() && pod.pod_second_ip().find(':') == std::string_view::npos;
  return wildcard == Wildcard::kIpv4 && second_is_ipv4 ? pod.pod_second_ip() : pod.pod_ip();
}

}  // namespace

bool HasWildcardHost(std::string_view address) {
  return WildcardIn(SplitAddress(address)) != Wildcard::kNone;
}

std::string IdOnPod(std::string_view id, const Object& pod) {
  return Cat(id, "-", pod.name(), ".", pod.namespace_name());
}

std::string CompletedId(const std::string& id, std::string_view address, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  if (id.empty()) return Cat(pod.name(), ".", pod.namespace_name(), ":", parts ? parts->port : "");
  return WildcardIn(parts) == Wildcard::kNone ? id : IdOnPod(id, pod);
}

bool CompleteNode(std::string& id, std::string& address, Wildcard& filled_in, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  const Wildcard wildcard = WildcardIn(parts) == Wildcard::kNone ? filled_in : WildcardIn(parts);
  if (!parts || wildcard == Wildcard::kNone) {
    if (id.empty()) id = CompletedId(id, address, pod);
    return true;
  }
  std::string completed = JoinHostPort(IpFor(wildcard, pod), parts->port);
  if (HasWildcardHost(completed)) return false;
  id = CompletedId(id, address, pod);
  address = std::move(completed);
  filled_in = wildcard;
  return true;
}

}  // namespace podreg::internal
