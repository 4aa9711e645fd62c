// Wakes threads that look for work under some other lock, or under none.
#pragma once

#include <atomic>
#include <thread>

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
  bool Wait(uint64_t seen, Deadline deadline) {
    const Deadline start = std::chrono::steady_clock::now();
    // In a burst, to be woken for each Raise costs both threads more than a short sleep does.
    if (in_burst_ && start + kBurstPause < deadline) std::this_thread::sleep_for(kBurstPause);
    MutexLock lock(mutex_);
    if (count_ != seen || deadline <= start) return count_ != seen;
    while (count_ == seen && raised_.Wait(lock, deadline)) {
    }
    in_burst_ = std::chrono::steady_clock::now() < start + kBurstPause;
    return count_ != seen;
  }

 private:
  static constexpr std::chrono::microseconds kBurstPause{250};

  mutable Mutex mutex_;
  Condition raised_;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> in_burst_ = false;
};

}  // namespace podreg::internal
