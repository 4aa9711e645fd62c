// One request, from its headers to the end of its response.
#pragma once

#include <microhttpd.h>

#include <optional>

#include "registry/programs/daemon/http_server.h"

namespace podreg::daemon {

// Its connection is suspended while it has nothing to send. libmicrohttpd neither closes nor times
// out a suspended connection, and must have none when it stops. Thread-safe.
class HttpCall : public std::enable_shared_from_this<HttpCall> {
 public:
  // The response's stream is asked and destroyed by `jobs`, which has one thread.
  HttpCall(MHD_Connection* connection, internal::JobQueue& jobs)
      : connection_(connection), jobs_(jobs) {}

  void SetResponse(HttpResponse response);
  // The stream may have more.
  void Wake();
  // Only a write tells a client that has gone from one that has merely finished sending.
  void SendHeartbeatIfDue(Deadline now, bool hung_up);
  void End();

  // These are for libmicrohttpd's callbacks.
  std::optional<HttpResponse> TakeResponseOrSuspend();
  bool has_stream();
  MHD_Result Send(HttpResponse response, bool with_stream = false);

 private:
  ssize_t Read(char* buffer, size_t room);
  void Pull();
  void Suspend() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Resume() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A stream is asked only when the socket has taken all that it gave before.
  void PullIfWanted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MHD_Connection* const connection_;
  internal::JobQueue& jobs_;
  internal::Mutex mutex_;
  std::optional<HttpResponse> response_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<EventStream> stream_ ABSL_GUARDED_BY(mutex_);
  // What is being sent, and how much of it has been.
  std::shared_ptr<const std::string> bytes_ ABSL_GUARDED_BY(mutex_);
  size_t offset_ ABSL_GUARDED_BY(mutex_) = 0;
  Deadline sent_at_ ABSL_GUARDED_BY(mutex_) = std::chrono::steady_clock::now();
  Deadline heartbeat_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  bool has_more_ ABSL_GUARDED_BY(mutex_) = true;
  bool pulling_ ABSL_GUARDED_BY(mutex_) = false;
  bool suspended_ ABSL_GUARDED_BY(mutex_) = false;
  // What Read gives after the last byte, once the call has ended.
  std::optional<ssize_t> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon
