#include "registry/node.h"

#include <charconv>
#include <cstdint>

#include "client/strings.h"

namespace podreg::internal {
namespace {

bool NeedsPodIp(const std::optional<HostPort>& address) {
  return address && (address->host.empty() || address->host == "0.0.0.0" || address->host == "::");
}

}  // namespace

std::optional<HostPort> SplitAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  HostPort parts{.host = address.substr(0, colon), .port = address.substr(colon + 1)};
  if (parts.host.starts_with('[') && parts.host.ends_with(']')) {
    parts.host = parts.host.substr(1, parts.host.size() - 2);
  } else if (parts.host.find(':') != std::string_view::npos) {
    return std::nullopt;
  }
  uint16_t number = 0;
  const char* end = address.data() + address.size();
  const bool whole = std::from_chars(end - parts.port.size(), end, number).ptr == end;
  return whole && number != 0 ? std::optional(parts) : std::nullopt;
}

std::string CompletedId(const Node& node, const Object& pod) {
  const std::optional<HostPort> address = SplitAddress(node.address);
  if (node.id.empty()) {
    return Cat(pod.name(), ".", pod.namespace_name(), ":", address ? address->port : "");
  }
  return NeedsPodIp(address) ? Cat(node.id, "-", pod.name(), ".", pod.namespace_name()) : node.id;
}

bool CompleteNode(Node& node, const Object& pod) {
  const std::optional<HostPort> address = SplitAddress(node.address);
  if (!address || !NeedsPodIp(address)) {
    if (node.id.empty()) node.id = CompletedId(node, pod);
    return true;
  }
  const std::string completed = JoinHostPort(pod.pod_ip(), address->port);
  if (NeedsPodIp(SplitAddress(completed))) return false;
  node.id = CompletedId(node, pod);
  node.address = completed;
  return true;
}

}  // namespace podreg::internal
