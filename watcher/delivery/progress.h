// How far a subscription, or another wait for a store, has come.
#pragma once

#include <functional>
#include <optional>

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "watcher/cache/source_health.h"

namespace podreg::internal {

// Thread-safe.
class Progress {
 public:
  void Synced() {
    const MutexLock lock(mutex_);
    if (!std::exchange(synced_, true)) changed_.NotifyAll();
  }

  // Why there is no first sync yet. OK withdraws the error.
  void SetSyncError(const absl::Status& error) {
    const MutexLock lock(mutex_);
    sync_error_ = Unshared(error);
    changed_.NotifyAll();
  }

  // The first call wins.
  void End(const absl::Status& status) {
    const MutexLock lock(mutex_);
    if (!end_) end_ = Unshared(status);
    changed_.NotifyAll();
  }

  // `source` gives the health of what the subscription reads. This adds its own failures.
  HealthReport Health(const std::function<HealthReport()>& source) {
    MutexLock lock(mutex_);
    if (end_) {
      HealthReport stopped = StoppedHealth();
      if (!end_->ok()) stopped.last_error = Unshared(*end_);
      return stopped;
    }
    const absl::Status sync_error = Unshared(sync_error_);
    lock.Unlock();
    const auto health = Guarded("a subscription's source",
                                [&]() -> absl::StatusOr<HealthReport> { return source(); });
    if (!health.ok()) return {.state = HealthReport::State::kStale, .last_error = health.status()};
    if (sync_error.ok() || !health->synced()) return *health;
    // A backend of a user's own may fail to sync, and call itself synced all the same.
    return {.state = HealthReport::State::kStarting, .since = started_, .last_error = sync_error};
  }

  absl::Status WaitForSync(Deadline deadline) {
    MutexLock lock(mutex_);
    while (!synced_ && !end_ && sync_error_.ok() && changed_.Wait(lock, deadline)) {
    }
    if (synced_) return absl::OkStatus();
    if (end_) return end_->ok() ? absl::CancelledError("stopped") : Unshared(*end_);
    if (!sync_error_.ok()) return Unshared(sync_error_);
    return absl::DeadlineExceededError("timed out waiting for the first sync");
  }

  absl::Status WaitForEnd(Deadline deadline) {
    MutexLock lock(mutex_);
    while (!end_ && changed_.Wait(lock, deadline)) {
    }
    return end_ ? Unshared(*end_) : absl::DeadlineExceededError("it is still running");
  }

 private:
  const std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
  Mutex mutex_;
  Condition changed_;
  bool synced_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status sync_error_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
