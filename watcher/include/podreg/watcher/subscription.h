// The handle of a running callback.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "podreg/client/clock.h"
#include "podreg/watcher/health.h"

namespace podreg {

namespace internal {
class SubscriptionState;
}  // namespace internal

// Each subscription runs its callbacks one at a time on a thread of its own, so a slow one delays
// nobody else. It keeps alive whatever it reads from, and stops when it is destroyed or assigned
// to. An exception from a callback is logged, and the next callback still runs. Thread-safe. An
// empty or moved-from one acts as if stopped.
class [[nodiscard]] Subscription {
 public:
  Subscription();
  explicit Subscription(std::unique_ptr<internal::SubscriptionState> state);
  Subscription(Subscription&& other) noexcept;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription();

  // Blocks until the callbacks have seen what existed at the start, where that is replayed. If the
  // first sync fails it returns the cause, while the subscription goes on trying.
  absl::Status WaitForSync(Deadline deadline = kNoDeadline) const;

  // Blocks until it is stopped, which gives OK, or until its source ends with an error. An outage
  // is not such an end.
  absl::Status Wait(Deadline deadline = kNoDeadline) const;

  // That of the views it reads; for a registry's subscription, of the whole registry. Once it has
  // ended, it is stale, with the error that ended it.
  HealthReport health() const;

  // Asks it to stop and returns at once.
  void Cancel() const;

  // After it returns, no callback is running or will run. From a callback it returns without
  // waiting for that callback. Idempotent and final.
  void Stop() const;

 private:
  std::unique_ptr<internal::SubscriptionState> state_;
};

}  // namespace podreg
