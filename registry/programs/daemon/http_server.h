// An HTTP server on libmicrohttpd. One thread serves every connection, another makes what
// streams send, and a few more do the work that may take a while.
#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/base/file.h"
#include "client/base/job_queue.h"
#include "podreg/client/clock.h"

struct MHD_Daemon;

namespace podreg::daemon {

struct HttpRequest {
  // Percent-decoded.
  std::string path{};
  std::multimap<std::string, std::string> query{};
  // Set for a POST, which must be of JSON: no page of another site can send that.
  std::optional<std::string> body{};
  // Where it comes from, as RemoteHostOf gives it.
  std::string ip{};
  // Its Host header. Empty if it has none.
  std::string host_header{};
  // Tells the server that the response's stream has more. Any thread may call it, at any time.
  std::function<void()> wake{};
  Deadline arrived = std::chrono::steady_clock::now();
  // How many the server has refused for a limit.
  uint64_t refused_so_far = 0;
};

struct StreamPart {
  // Empty if there is nothing for now.
  std::string bytes{};
  // Nothing more is waiting, so the stream need not be asked until it wakes.
  bool is_all = false;
  // A stream that has sent nothing for this long is asked again, and else sends a comment.
  Duration heartbeat = std::chrono::seconds(1);
  // The stream ends, and these bytes are not sent.
  bool is_over = false;
};

// All of a server's are called and destroyed on one thread, so none may wait for long.
using EventStream = std::function<StreamPart()>;

struct HttpResponse {
  unsigned code = 200;
  std::string content_type = "application/json";
  std::string body{};
  // If set, it is the body.
  std::shared_ptr<const std::string> shared_body{};
  // If set, a request that names it in If-None-Match gets 304.
  std::string etag{};
  // If set, it gives the server-sent events that follow the body.
  EventStream stream{};
  // If set, it gives the real response, on a thread where it may wait.
  std::function<HttpResponse()> later{};
  // If set, it is asked four times a second, and must be quick. `later` waits until it gives true,
  // and meanwhile takes no more room than an idle connection. A stream is woken by it.
  std::function<bool()> is_due{};
};

// {"error": message}
HttpResponse JsonError(unsigned code, std::string_view message);

struct HttpLimits {
  // Past it, the connection that has been idle or stalled longest makes room for the new one.
  size_t connections = 5000;
  // Of those; past it a stream is refused. At most half of them.
  size_t streams = 2500;
  // Streams, and requests that wait for their answer, of each address but 127.0.0.1 and ::1.
  size_t per_address = 500;
  // A connection that makes no progress for this long is closed.
  unsigned idle_seconds = 30;

  // How many a server with these limits can have open.
  size_t descriptors() const;
  // These limits, lowered if need be so that descriptors() is at most `available`.
  HttpLimits Within(size_t available) const;
};

class HttpCall;

class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // `address` is "IP:PORT", or ":PORT" for every address of every family. The handler must not
  // wait: it has HttpResponse::later for that.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           HttpLimits limits, Handler handler);

  HttpServer(HttpLimits limits, Handler handler) : limits_(limits), handler_(std::move(handler)) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const { return port_; }

  // Stops listening, and ends the streams one after another within `time`. It blocks until then.
  void Drain(Duration time);

 private:
  struct Callbacks;

  // In the order in which they make room.
  enum class Activity { kWaiting, kResponding, kWorking, kStreaming };
  struct Connection {
    Activity activity;
    Deadline since;
    std::shared_ptr<HttpCall> call{};
    // As RemoteHostOf gives it.
    std::string host{};
    // Of a response that is not due yet.
    std::function<HttpResponse()> later{};
    std::function<bool()> is_due{};
  };

  void Opened(int fd);
  void Drop(int fd) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns why not, or nothing. Only a connection that works or streams can meet a limit.
  std::string SetActivity(int fd, Activity activity, std::shared_ptr<HttpCall> call = nullptr)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives the call what `later` makes on a worker, or a refusal.
  void Work(int fd, const std::shared_ptr<HttpCall>& call, std::function<HttpResponse()> later)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ServeDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string LimitThatStops(Activity activity, const std::string& host) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t Count(Activity activity) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The streams whose clients have closed their side.
  std::vector<pollfd> HungUpStreams() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendHeartbeats(const std::stop_token& stop);

  const HttpLimits limits_;
  const Handler handler_;
  MHD_Daemon* daemon_ = nullptr;
  int port_ = 0;
  // Once libmicrohttpd has given it up.
  internal::Descriptor listener_;
  std::atomic<uint64_t> refusals_ = 0;
  // Taken before a call's.
  internal::Mutex mutex_;
  std::map<int, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  internal::JobQueue streams_;
  internal::JobQueue workers_;
  internal::Worker heart_;
};

}  // namespace podreg::daemon
