// Authenticated HTTP requests whose bodies are read as they arrive.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/base/mutex.h"
#include "client/config/credentials.h"
#include "client/http/destination.h"
#include "client/http/trust.h"

namespace podreg::internal {

struct Request {
  std::string path{};
  std::string accept = "application/json";
  // If not empty, the request is a PATCH, or with `creates` a POST.
  std::string_view body{};
  bool creates = false;
  // Runs from when the credentials are at hand: a login's time is not the request's.
  Duration timeout = Duration::max();
  // It fails once no byte of the body has come for this long.
  Duration silence_limit = Duration::max();
};

// Sees only successful responses. An error from either function ends the request with that error.
struct ResponseReader {
  std::function<absl::Status(std::string_view content_type)> on_headers;
  std::function<absl::Status(std::string_view bytes)> on_body;
};

// Makes the error for a response that is not a success. A 401 must give Unauthenticated.
using FailureReader = absl::Status (*)(int code, std::string_view body,
                                       int64_t retry_after_seconds);

// Thread-safe. Each request runs on its caller's thread, on a connection of its own.
class Transport {
 public:
  Transport(Config config, Destination destination, const ClientOptions& options,
            FailureReader read_failure);
  ~Transport();

  // It tries once more after a 401 if there are new credentials, and after a certificate that does
  // not pass if there are new authorities. Redirects are not followed.
  absl::Status Send(const Request& request, const ResponseReader& reader, const CallOptions& call);

 private:
  class Connection;

  absl::Status SendAs(const Identity& identity, const Request& request,
                      const ResponseReader& reader, const CallOptions& call);

  const Config config_;
  const Destination destination_;
  const FailureReader read_failure_;
  const Duration dead_path_timeout_;
  Credentials credentials_;
  Trust trust_;

  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
