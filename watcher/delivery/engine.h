// The one loop behind every Subscription. It decides when a subscription has synced, where a burst
// ends and how it stops; a feed only says where the changes come from.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "podreg/watcher/subscription.h"

namespace podreg::internal {

// All but Interrupt run on the subscription's thread. An exception counts as an error.
class Feed {
 public:
  enum class Delivered {
    kNothing,
    // It may be part of a replay, so a burst ends here only if nothing else is waiting.
    kPart,
    kWhole,
  };

  virtual ~Feed() = default;

  // Blocks until the source has synced and its replay is waiting. After an error it is called
  // again, and must wait for the next attempt.
  virtual absl::Status Sync(const std::stop_token& stop) = 0;

  // Hands what comes next to the user's callback; with `wait`, it blocks until something does. An
  // error ends the subscription.
  virtual absl::StatusOr<Delivered> DeliverNext(bool wait, const std::stop_token& stop) = 0;

  // Ends the wait in DeliverNext, for good. Called from any thread, once Sync has succeeded.
  virtual void Interrupt() = 0;
};

struct Delivery {
  // It owns what it reads from, and is destroyed on the subscription's thread.
  std::shared_ptr<Feed> feed{};
  // Runs after the replay, even an empty one, and after each later burst of changes.
  std::function<void()> on_burst_end{};
  // Of the source. Called from any thread, also after the feed is gone.
  std::function<HealthReport()> health{};
};

absl::StatusOr<Subscription> Deliver(Delivery delivery);

}  // namespace podreg::internal
