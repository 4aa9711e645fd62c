// Deadlines, and the source of time for everything that waits.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace podreg {

using Duration = std::chrono::milliseconds;
using Deadline = std::chrono::steady_clock::time_point;

inline constexpr Deadline kNoDeadline = Deadline::max();

// The deadline that lies `timeout` after `start`. It saturates at kNoDeadline.
Deadline After(Duration timeout, Deadline start = std::chrono::steady_clock::now());

// Drives backoff, windows and expiry, so that a test can replace it. Deadlines that a caller passes
// in always run on real time. Implementations must be thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Deadline Now() const = 0;

  // Waits on `signal` until it is notified or this clock reaches `until`. May return early.
  virtual void WaitUntil(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
                         Deadline until) const = 0;
};

// The process's steady clock.
std::shared_ptr<const Clock> RealClock();

}  // namespace podreg
