#include "registry/api/result_feed.h"

#include "client/base/status.h"
#include "watcher/cache/health_parts.h"
#include "watcher/delivery/subscription_state.h"

namespace podreg::internal {

absl::StatusOr<const Result*> WatcherFeed::Borrow(Deadline deadline) {
  PODREG_ASSIGN_OR_RETURN(result_, watcher_.Next(deadline));
  return &result_;
}

absl::Status Pump(ResultFeed& feed, const std::stop_token& stop,
                  const std::function<void(const Result&)>& on_result,
                  const std::function<bool()>& on_drained) {
  constexpr size_t kLongestBurst = 10'000;
  const std::stop_callback interrupt(stop, [&] { feed.Stop(); });
  bool wanted = true;
  // At the start, on_drained is due even if nothing comes.
  bool due = true;
  size_t burst = 0;
  while (true) {
    const absl::StatusOr<const Result*> result = feed.Borrow(due ? Deadline() : kNoDeadline);
    if (stop.stop_requested()) return absl::OkStatus();
    if (result.ok()) {
      CallUser(on_result, **result);
      due = wanted;
      // Creates alone come to an end, and a replay of any size must count as one burst.
      if (!due || (*result)->action == Action::kCreate || ++burst < kLongestBurst) continue;
    } else if (!absl::IsDeadlineExceeded(result.status())) {
      return result.status();
    }
    if (std::exchange(due, false)) wanted = on_drained();
    burst = 0;
  }
}

std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry) {
  return [registry = std::move(registry)] {
    const std::shared_ptr<Registry> alive = registry.lock();
    return alive ? alive->Health() : StoppedHealth();
  };
}

absl::StatusOr<Subscription> SubscribeToFeed(Registry& registry, const FeedOpener& open,
                                             std::function<void(const Result&)> callback) {
  if (!callback) return Invalid("the callback is empty");
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<ResultFeed> feed, open());
  auto body = [feed = std::move(feed), keep_alive = registry.weak_from_this().lock(),
               callback = std::move(callback)](const std::stop_token& stop, Progress& progress) {
    return Pump(*feed, stop, callback, [&] {
      progress.Synced();
      return false;
    });
  };
  return StartSubscription(
      {.body = std::move(body), .health = HealthOf(registry.weak_from_this())});
}

}  // namespace podreg::internal
