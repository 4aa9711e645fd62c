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

}  // namespace podreg::internal
