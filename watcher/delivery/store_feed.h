// Subscriptions to the changes of stores.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/watcher/subscription.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

struct StoreFeedOptions {
  std::vector<std::shared_ptr<Store>> sources{};
  // If set, only objects that it accepts are delivered. It runs on the informer's thread.
  std::function<bool(const Object&)> filter{};
  // `source` is an index into `sources`.
  std::function<void(size_t source, const ObjectChange&)> on_change{};
  // After the first sync of every source, and after each later burst. Never within a relist.
  std::function<void()> on_burst_end{};
  // If positive, every object is delivered again this often, as a change to itself.
  Duration resync_period{};
  std::shared_ptr<const Clock> clock = RealClock();
};

absl::StatusOr<Subscription> SubscribeToStores(StoreFeedOptions options);

}  // namespace podreg::internal
