// The one connection that feeds all of a registry's views. When the names change, it is replaced.
#pragma once

#include <memory>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/remote/daemon_client.h"
#include "registry/remote/mirror.h"

namespace podreg::internal {

// Thread-safe. It connects while it has followers, and its lock guards their members.
class Link {
 public:
  Link(DaemonClient daemon, std::shared_ptr<Counters> counters)
      : daemon_(std::move(daemon)), mirror_(std::move(counters)) {}

  // Call it once.
  absl::Status Start();

  void Add(Mirror::Follower& follower);
  void Remove(const Mirror::Follower& follower);

  // As View's.
  absl::Status WaitForSync(const Mirror::Follower& follower, const CallOptions& call);
  HealthReport health(const Mirror::Follower& follower);

 private:
  void Run(const std::stop_token& stop);
  // OK if the stream was given up for another.
  absl::Status ReadStream(const std::stop_token& stop);
  absl::Status Receive(std::string_view bytes);
  void ReplaceIfNamesChanged() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const DaemonClient daemon_;

  // Taken before an index's.
  Mutex mutex_;
  Condition changed_;
  Mirror mirror_ ABSL_GUARDED_BY(mutex_);
  // Whether a follower has come or gone since the stream was asked for.
  bool names_changed_ ABSL_GUARDED_BY(mutex_) = false;
  // Ends the present stream.
  std::stop_source stream_ ABSL_GUARDED_BY(mutex_);
  // When to leave a stale podregd, in case another replica is better.
  Deadline leave_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  // Whether the log's last word was of a failure.
  bool failing_ ABSL_GUARDED_BY(mutex_) = false;

  Worker reader_;
};

}  // namespace podreg::internal
