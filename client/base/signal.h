// Wakes threads that look for work under some other lock, or under none.
#pragma once

#include <cstdint>

#include "client/base/mutex.h"

namespace podreg::internal {

// Thread-safe. Take count(), look for work, and only then wait: no Raise in between is lost.
class Signal {
 public:
  uint64_t count() const {
    const MutexLock lock(mutex_);
    return count_;
  }

  void Raise() {
    MutexLock lock(mutex_);
    ++count_;
    lock.Unlock();
    raised_.NotifyAll();
  }

  // Returns whether it has been raised since it had the count `seen`.
  bool Wait(uint64_t seen, Deadline deadline = kNoDeadline) {
    MutexLock lock(mutex_);
    while (count_ == seen && raised_.Wait(lock, deadline)) {
    }
    return count_ != seen;
  }

 private:
  mutable Mutex mutex_;
  Condition raised_;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace podreg::internal
