// A read-only HTTP server on libmicrohttpd, with a thread for each connection.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/base/mutex.h"
#include "podreg/client/clock.h"

struct MHD_Daemon;

namespace podreg::daemon {

struct HttpRequest {
  // Percent-decoded.
  std::string path;
  std::multimap<std::string, std::string> query;
};

struct HttpResponse {
  unsigned code = 200;
  std::string content_type = "application/json";
  std::string body{};
  // If set, it gives the body piece by piece, and nothing at the end. It may block for a second.
  std::function<std::optional<std::string>()> stream{};
};

// {"error": message}
HttpResponse JsonError(unsigned code, std::string_view message);

struct HttpLimits {
  // Past it, the connection that has been idle or stalled longest makes room for the new one.
  size_t connections = 512;
  // Of those; past it a stream is refused. At most half of them.
  size_t streams = 256;
  // A connection that makes no progress for this long is closed.
  unsigned idle_seconds = 30;
};

class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // `address` is "IP:PORT". The handler is called from many threads.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           HttpLimits limits, Handler handler);

  HttpServer(HttpLimits limits, Handler handler) : limits_(limits), handler_(std::move(handler)) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const;

 private:
  struct Callbacks;

  enum class Activity { kWaiting, kResponding, kStreaming };
  struct Connection {
    Activity activity;
    Deadline since;
  };

  void Opened(int fd);
  void Closed(int fd);
  // False if it would be one stream too many.
  bool SetActivity(int fd, Activity activity);

  const HttpLimits limits_;
  const Handler handler_;
  MHD_Daemon* daemon_ = nullptr;
  internal::Mutex mutex_;
  std::map<int, Connection> connections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon
