#include "registry/node.h"

#include <charconv>

#include "client/strings.h"

namespace podreg::internal {
namespace {

bool NeedsPodIp(const std::optional<HostPort>& address) {
  return address && (address->host.empty() || address->host == "0.0.0.0" || address->host == "::");
}

}  // namespace

std::optional<HostPort> SplitAddress(std::string_view address) {
  const std::optional<HostPort> parts = SplitListenAddress(address);
  return parts && parts->number != 0 ? parts : std::nullopt;
}

std::optional<HostPort> SplitListenAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  HostPort parts{.host = address.substr(0, colon), .port = address.substr(colon + 1)};
  if (parts.host.starts_with('[') && parts.host.ends_with(']')) {
    parts.host = parts.host.substr(1, parts.host.size() - 2);
  } else if (parts.host.find(':') != std::string_view::npos) {
    return std::nullopt;
  }
  const char* end = address.data() + address.size();
  const auto [stop, error] = std::from_chars(end - parts.port.size(), end, parts.number);
  return stop == end && error == std::errc() ? std::optional(parts) : std::nullopt;
}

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
