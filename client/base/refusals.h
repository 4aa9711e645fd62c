// Counts one kind of refusal, and logs at most one in ten seconds.
#pragma once

#include <atomic>
#include <string>

#include "podreg/client/clock.h"
#include "podreg/client/log.h"

namespace podreg::internal {

// Thread-safe.
class Refusals {
 public:
  void Add(const std::string& message) {
    ++count_;
    const Deadline now = RealClock()->Now();
    Deadline due = next_warning_;
    if (now >= due && next_warning_.compare_exchange_strong(due, now + std::chrono::seconds(10)))
      Log(LogLevel::kWarning, message);
  }

  uint64_t count() const { return count_; }

 private:
  std::atomic<uint64_t> count_ = 0;
  std::atomic<Deadline> next_warning_{};
};

}  // namespace podreg::internal
