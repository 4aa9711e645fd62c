// The one stream that feeds all of a registry's views.
#pragma once

#include <memory>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/remote/daemon_client.h"
#include "registry/remote/mirror.h"

namespace podreg::internal {

// Behind a load balancer, a request for new keys reaches the stream's replica only by chance. After
// so many that did not, the stream is replaced.
inline constexpr int kMaxKeyRequests = 64;
// There, too, the next try may reach a replica that is up. So a failure counts only after so many.
inline constexpr int kQuickTries = 3;

// Thread-safe. It connects while it has followers, and its lock guards their members.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link(DaemonClient daemon, std::shared_ptr<Counters> counters)
      : daemon_(std::move(daemon)), mirror_(std::move(counters)) {}

  // Call it once.
  absl::Status Start();

  // Fills `index` with `service`, or with all if that is empty, for as long as the result is held.
  std::shared_ptr<void> Follow(const std::string& service, Index& index);

 private:
  void ReadStreams(const std::stop_token& stop);
  // OK if the stream was given up for another.
  absl::Status ReadStream(const std::stop_token& stop);
  void EndStream(const absl::Status& failure);
  absl::Status Receive(std::string_view bytes);
  void AskForKeys(const std::stop_token& stop);
  // A new name does not wait out the delay, unless the server asked for it. It may release the
  // lock.
  void AwaitRetry(const absl::Status& failure, Duration delay, MutexLock& lock,
                  const std::stop_token& stop) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const DaemonClient daemon_;

  // Taken before an index's.
  Mutex mutex_;
  Condition changed_;
  Mirror mirror_ ABSL_GUARDED_BY(mutex_);
  // Whether a follower has come since the last request for a stream or for keys.
  bool has_new_name_ ABSL_GUARDED_BY(mutex_) = false;
  // Stopped when the present stream ends, or is to end.
  std::stop_source stream_ ABSL_GUARDED_BY(mutex_);
  // When to leave a stale podregd, in case another replica is better.
  Deadline leave_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  // How many stale ones it has met in a row.
  uint64_t moves_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether the log's last word was of a failure.
  bool failing_ ABSL_GUARDED_BY(mutex_) = false;

  Worker key_requests_;
  Worker streams_;
};

}  // namespace podreg::internal
