// A request's TLS settings, as libcurl's options.
#pragma once

#include <curl/curl.h>

#include <string>

#include "absl/status/status.h"
#include "client/config/exec_plugin.h"
#include "client/http/destination.h"

namespace podreg::internal {

struct TlsSettings {
  bool verify = true;
  // PEM. The system's may be empty, which leaves them to libcurl.
  std::string authorities{};
  bool systems_authorities = true;
};

// As in Go, an https:// proxy gets the same settings as the server, and the same certificate.
absl::Status ConfigureTls(CURL* easy, const Destination& destination, const TlsSettings& settings,
                          const Identity& identity);

// The CURLOPT_RESOLVE entry that leads a proxy's tls_name to its host. It blocks for the lookup,
// since libcurl has no other way to check a proxy against a name that is not its own.
absl::StatusOr<std::string> ResolveAlias(const Proxy& proxy);

}  // namespace podreg::internal
