// How a server URL, a TLS name and proxy settings become a path to the server.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/config/config.h"

namespace podreg::internal {

struct Proxy {
  // With its port, and any password. Empty for a direct connection.
  std::string url;
  bool tls = false;
  std::string host;
  std::string port;
  // The name that its certificate must have, if that is not `host`. It is then the host of `url`.
  std::string tls_name;
};

struct Destination {
  bool tls = false;
  // The server as messages show it, without any password.
  std::string display;
  // What request paths are appended to. Its host is the name that the certificate must have.
  std::string base_url;
  // The real "host:port".
  std::string authority;
  std::string host_header;
  Proxy proxy;
};

absl::StatusOr<Destination> ChooseDestination(const Config& config);

// Percent-encodes one path segment or query value.
std::string UrlEscape(std::string_view text);

}  // namespace podreg::internal
