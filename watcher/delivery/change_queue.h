// Where changes cross from the thread that makes them to the thread that consumes them.
#pragma once

#include <span>
#include <vector>

#include "client/base/mutex.h"
#include "watcher/delivery/backlog.h"

namespace podreg::internal {

// A Backlog that can be waited on and stopped. Thread-safe; a producer never waits for a consumer.
template <typename Change>
class ChangeQueue {
 public:
  // A replay comes first, in any number of parts.
  void Replay(std::span<const Change> part) {
    const MutexLock lock(mutex_);
    backlog_.Seed(part);
  }

  void Push(std::span<const Change> batch) {
    if (batch.empty()) return;
    MutexLock lock(mutex_);
    if (!stopped_) backlog_.Push(batch);
    lock.Unlock();
    changed_.NotifyAll();
  }

  // Waits for a change until `clock` reaches `until`, and gives what `take` takes from the backlog.
  // Gives nothing if none came, or once it is stopped.
  template <typename Take>
  std::vector<Change> Wait(Deadline until, const Clock& clock, const Take& take) {
    MutexLock lock(mutex_);
    while (!stopped_ && backlog_.empty() && changed_.Wait(lock, until, clock)) {
    }
    return take(backlog_);
  }

  void Stop() {
    const MutexLock lock(mutex_);
    stopped_ = true;
    backlog_ = {};
    changed_.NotifyAll();
  }

  bool stopped() const {
    const MutexLock lock(mutex_);
    return stopped_;
  }

 private:
  mutable Mutex mutex_;
  Condition changed_;
  Backlog<Change> backlog_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace podreg::internal
