#include "client/base/host_port.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <charconv>

#include "absl/strings/strip.h"
#include "client/base/strings.h"

namespace podreg::internal {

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

std::string JoinHostPort(std::string_view host, std::string_view port) {
  const bool needs_brackets = host.find(':') != std::string_view::npos && !host.starts_with('[');
  return needs_brackets ? Cat("[", host, "]:", port) : Cat(host, ":", port);
}

std::optional<std::string> PeerOf(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  if (getpeername(socket, peer, &size) != 0) return std::nullopt;
  if (peer->sa_family == AF_UNIX) return "";
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(peer, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return JoinHostPort(ToStd(absl::StripPrefix(host.data(), "::ffff:")), port.data());
}

std::string RemoteHostOf(std::string_view peer) {
  const std::optional<HostPort> parts = SplitAddress(peer);
  return !parts || parts->host == "127.0.0.1" || parts->host == "::1" ? ""
                                                                      : std::string(parts->host);
}

}  // namespace podreg::internal
