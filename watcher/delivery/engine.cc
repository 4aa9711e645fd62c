#include "watcher/delivery/engine.h"

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "watcher/delivery/progress.h"

namespace podreg::internal {
namespace {

using Delivered = Feed::Delivered;

constexpr std::string_view kSource = "a subscription's source";
// Changes that never pause must not put off the end of a burst for ever.
constexpr Duration kLongestBurst(10);

absl::Status Run(const Delivery& delivery, Progress& progress, const std::stop_token& stop) {
  Feed& feed = *delivery.feed;
  while (true) {
    const absl::Status synced = Guarded(kSource, [&] { return feed.Sync(stop); });
    if (stop.stop_requested()) return absl::OkStatus();
    progress.SetSyncError(synced);
    if (synced.ok()) break;
  }
  const std::stop_callback interrupt(stop, [&] { Guarded(kSource, [&] { feed.Interrupt(); }); });

  // The first burst is the replay.
  bool in_burst = true;
  Deadline burst_ends_by = After(kLongestBurst);
  while (true) {
    const absl::StatusOr<Delivered> delivered =
        Guarded(kSource, [&] { return feed.DeliverNext(!in_burst, stop); });
    if (stop.stop_requested()) return absl::OkStatus();
    PODREG_RETURN_IF_ERROR(delivered.status());
    if (!in_burst) {
      if (*delivered == Delivered::kNothing || !delivery.on_burst_end) continue;
      in_burst = true;
      burst_ends_by = After(kLongestBurst);
    }
    const bool overdue =
        *delivered == Delivered::kWhole && std::chrono::steady_clock::now() >= burst_ends_by;
    if (*delivered != Delivered::kNothing && !overdue) continue;
    in_burst = false;
    CallUser(delivery.on_burst_end);
    progress.Synced();
  }
}

}  // namespace

absl::StatusOr<Subscription> Deliver(Delivery delivery) {
  SubscriptionParts parts{.health = std::exchange(delivery.health, nullptr)};
  parts.body = [delivery = std::move(delivery)](const std::stop_token& stop, Progress& progress) {
    return Run(delivery, progress, stop);
  };
  return StartSubscription(std::move(parts));
}

}  // namespace podreg::internal
