// Locks that clang's -Wthread-safety checks. They wrap the standard library's, because the system's
// Abseil is not instrumented, and ThreadSanitizer would report races in its mutex.
#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "absl/base/thread_annotations.h"
#include "podreg/client/clock.h"

namespace podreg::internal {

class ABSL_LOCKABLE Mutex {
 public:
  // Tells the compiler what it cannot see: that a callback's caller holds this. It checks nothing.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  friend class MutexLock;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

 private:
  friend class Condition;
  std::unique_lock<std::mutex> lock_;
};

// A wait may end early, so it stands in a loop, where the compiler can check what is read:
//   while (!done_ && changed_.Wait(lock, deadline)) {}
class Condition {
 public:
  // Returns false, without waiting, if `clock` has reached `until`.
  bool Wait(MutexLock& lock, Deadline until = kNoDeadline, const Clock& clock = *RealClock()) {
    if (until != kNoDeadline && clock.Now() >= until) return false;
    clock.WaitUntil(signal_, lock.lock_, until);
    return true;
  }

  void NotifyOne() { signal_.notify_one(); }
  void NotifyAll() { signal_.notify_all(); }

 private:
  std::condition_variable signal_;
};

// Notifies when a stop is requested. Construct and destroy it without holding `mutex`.
inline auto WakeOnStop(const std::stop_token& stop, Mutex& mutex, Condition& condition) {
  return std::stop_callback(stop, [&mutex, &condition] {
    const MutexLock lock(mutex);
    condition.NotifyAll();
  });
}

}  // namespace podreg::internal
