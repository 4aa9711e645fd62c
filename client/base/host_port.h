// Addresses of the form "host:port".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace podreg::internal {

struct HostPort {
  // Without brackets.
  std::string_view host;
  std::string_view port;
  uint16_t number = 0;
};

// Nothing unless the address ends in a port from 1 to 65535.
std::optional<HostPort> SplitAddress(std::string_view address);

// The same, but the port may be 0.
std::optional<HostPort> SplitListenAddress(std::string_view address);

// "host:port", with brackets around an IPv6 host.
std::string JoinHostPort(std::string_view host, std::string_view port);

// The other end of a connected socket, as JoinHostPort gives it, with an IPv4 address never in its
// IPv6 form. Empty for a Unix socket, whose peers have no names. Unset if it is not connected.
std::optional<std::string> PeerOf(int socket);

// The host by which a peer's use of a server is limited. Empty, for no limit, if the peer is at
// 127.0.0.1 or ::1, as every client of a port-forward is, or has no name.
std::string RemoteHostOf(std::string_view peer);

}  // namespace podreg::internal
