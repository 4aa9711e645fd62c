// Waits that end on a condition, a deadline or a stop request.
#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "podreg/client/clock.h"

namespace podreg::internal {

// Waits in real time. Returns the last value of `done`.
template <typename Predicate>
bool WaitUntil(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
               Deadline deadline, Predicate done) {
  if (deadline == kNoDeadline) {
    signal.wait(lock, done);
    return true;
  }
  // The kernel rounds even an expired timer up to its slack, which would slow every poll.
  if (done()) return true;
  return deadline > std::chrono::steady_clock::now() && signal.wait_until(lock, deadline, done);
}

// Notifies `signal` when a stop is requested. Construct and destroy it without holding `mutex`.
inline auto WakeOnStop(const std::stop_token& stop, std::mutex& mutex,
                       std::condition_variable& signal) {
  return std::stop_callback(stop, [&mutex, &signal] {
    const std::lock_guard lock(mutex);
    signal.notify_all();
  });
}

// Returns false if a stop was requested.
bool Sleep(const Clock& clock, Duration duration, const std::stop_token& stop);

}  // namespace podreg::internal
