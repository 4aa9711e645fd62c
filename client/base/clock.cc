#include "podreg/client/clock.h"

#include "client/base/wait.h"

namespace podreg {
namespace {

class SteadyClock final : public Clock {
 public:
  Deadline Now() const override { return std::chrono::steady_clock::now(); }

  void WaitUntil(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
                 Deadline until) const override {
    if (until == kNoDeadline) {
      signal.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
    } else {
      signal.wait_until(lock, until);  // NOLINT(bugprone-spuriously-wake-up-functions)
    }
  }
};

}  // namespace

Deadline After(Duration timeout, Deadline start) {
  const auto room = std::chrono::duration_cast<Duration>(kNoDeadline - start);
  return timeout >= room ? kNoDeadline : start + std::max(timeout, Duration::zero());
}

std::shared_ptr<const Clock> RealClock() {
  // Never destroyed: the library's threads may outlive static destructors.
  static const auto* const clock = new std::shared_ptr<const Clock>(new SteadyClock);
  return *clock;
}

bool internal::Sleep(const Clock& clock, Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable signal;
  const auto wake = WakeOnStop(stop, mutex, signal);
  const Deadline until = After(duration, clock.Now());
  std::unique_lock lock(mutex);
  while (!stop.stop_requested() && clock.Now() < until) clock.WaitUntil(signal, lock, until);
  return !stop.stop_requested();
}

}  // namespace podreg
