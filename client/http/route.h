// How a server URL, a TLS name and proxy settings become a path to the server.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/config/config.h"

namespace podreg::internal {

struct Route {
  bool tls = false;
  // The server as messages show it, without any password.
  std::string display;
  // What request paths are appended to. Its host is the name that the certificate must have.
  std::string base_url;
  // The real "host:port".
  std::string authority;
  std::string host_header;
  // Empty for a direct connection.
  std::string proxy;
};

absl::StatusOr<Route> ChooseRoute(const Config& config);

// Percent-encodes one path segment or query value.
std::string UrlEscape(std::string_view text);

}  // namespace podreg::internal
