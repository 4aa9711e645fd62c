#include "podreg/client/clock.h"

#include <algorithm>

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
  // The clock starts with the machine, so a past time may be negative.
  const auto room = std::chrono::duration_cast<Duration>(kNoDeadline - std::max(start, Deadline()));
  return timeout >= room ? kNoDeadline : start + std::max(timeout, Duration::zero());
}

std::shared_ptr<const Clock> RealClock() {
  // Never destroyed: the library's threads may outlive static destructors.
  static const auto* const clock = new std::shared_ptr<const Clock>(new SteadyClock);
  return *clock;
}

}  // namespace podreg
