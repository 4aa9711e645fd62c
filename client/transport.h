// Authenticated HTTP requests whose bodies are read as they arrive.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "client/credentials.h"
#include "client/route.h"

namespace podreg::internal {

struct Request {
  std::string path{};
  std::string accept = "application/json";
  // If not empty, the request is a PATCH.
  std::string_view merge_patch{};
};

// Sees only successful responses. An error from either function ends the request with that error.
struct ResponseReader {
  std::function<absl::Status(std::string_view content_type)> on_headers;
  std::function<absl::Status(std::string_view bytes)> on_body;
};

// Thread-safe. Each request runs on its caller's thread, on a connection of its own.
class Transport {
 public:
  Transport(Config config, Route route, const ClientOptions& options);
  ~Transport();

  // After a 401 it tries once more if there are new credentials. Redirects are not followed.
  absl::Status Send(const Request& request, const ResponseReader& reader, const CallOptions& call);

 private:
  class Connection;

  absl::Status SendAs(const Identity& identity, const Request& request,
                      const ResponseReader& reader, const CallOptions& call);

  const Config config_;
  const Route route_;
  const Duration dead_path_timeout_;
  Credentials credentials_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace podreg::internal
