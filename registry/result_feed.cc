#include "registry/result_feed.h"

#include "client/status.h"
#include "client/wait.h"
#include "podreg/registry/follow.h"
#include "watcher/backoff.h"
#include "watcher/health_parts.h"
#include "watcher/subscription_state.h"

namespace podreg {
namespace internal {
namespace {

std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry) {
  return [registry = std::move(registry)] {
    const std::shared_ptr<Registry> alive = registry.lock();
    return alive ? alive->Health() : StoppedHealth();
  };
}

// Passes on each result, and calls `on_drained` whenever none is waiting or a burst has grown long,
// until that returns false.
template <typename OnResult, typename OnDrained>
absl::Status Pump(ResultFeed& feed, const std::stop_token& stop, OnResult on_result,
                  OnDrained on_drained) {
  constexpr size_t kLongestBurst = 10'000;
  const std::stop_callback interrupt(stop, [&] { feed.Stop(); });
  // Counts from 1 at the start, where on_drained is due even if nothing comes.
  size_t burst = 1;
  bool counting = true;
  while (true) {
    const absl::StatusOr<const Result*> result = feed.Borrow(burst > 0 ? Deadline() : kNoDeadline);
    if (stop.stop_requested()) return absl::OkStatus();
    if (!result.ok() && !absl::IsDeadlineExceeded(result.status())) return result.status();
    if (result.ok()) on_result(**result);
    if (counting && (!result.ok() || ++burst > kLongestBurst)) {
      counting = on_drained();
      burst = 0;
    }
  }
}

absl::Status FollowUntilStopped(Registry& registry, const std::string& service,
                                const std::function<void(const std::set<std::string>&)>& on_change,
                                const std::stop_token& stop, Progress& progress) {
  // A built-in backend's Watch only looks at a sync that retries by itself, so it can ask often.
  Backoff backoff({.min_retry_delay = Duration(100), .max_retry_delay = Duration(1000)});
  std::set<std::string> changed;
  const auto announce = [&] {
    CallUser(on_change, std::exchange(changed, {}));
    progress.Synced();
  };
  while (true) {
    absl::StatusOr<Watcher> watcher = registry.Watch({.service = service, .stop = stop});
    if (stop.stop_requested()) return absl::OkStatus();
    if (watcher.ok()) {
      announce();
      WatcherFeed feed(*std::move(watcher));
      return Pump(
          feed, stop, [&](const Result& result) { changed.insert(result.service.name); },
          [&] {
            if (!changed.empty()) announce();
            return true;
          });
    }
    // Nothing can ever register under such a name, so its empty state is final.
    if (absl::IsInvalidArgument(watcher.status())) {
      announce();
      return watcher.status();
    }
    progress.SetSyncError(watcher.status());
    if (!Sleep(*RealClock(), backoff.Next(watcher.status()), stop)) return absl::OkStatus();
  }
}

}  // namespace

absl::StatusOr<const Result*> WatcherFeed::Borrow(Deadline deadline) {
  PODREG_ASSIGN_OR_RETURN(result_, watcher_.Next(deadline));
  return &result_;
}

absl::StatusOr<Subscription> SubscribeToFeed(Registry& registry, const FeedOpener& open,
                                             std::function<void(const Result&)> callback) {
  if (!callback) return Invalid("the callback is empty");
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<ResultFeed> feed, open());
  auto body = [feed = std::move(feed), keep_alive = registry.weak_from_this().lock(),
               callback = std::move(callback)](const std::stop_token& stop, Progress& progress) {
    return Pump(
        *feed, stop, [&](const Result& result) { CallUser(callback, result); },
        [&] {
          progress.Synced();
          return false;
        });
  };
  return StartSubscription(
      {.body = std::move(body), .health = HealthOf(registry.weak_from_this())});
}

}  // namespace internal

absl::StatusOr<Subscription> Follow(
    const std::shared_ptr<Registry>& registry, const std::string& service,
    std::function<void(const std::set<std::string>& changed)> on_change) {
  if (!registry || !on_change) return internal::Invalid("the registry or the callback is empty");
  auto body = [registry, service, on_change = std::move(on_change)](const std::stop_token& stop,
                                                                    internal::Progress& progress) {
    return internal::FollowUntilStopped(*registry, service, on_change, stop, progress);
  };
  return internal::StartSubscription(
      {.body = std::move(body), .health = internal::HealthOf(registry)});
}

}  // namespace podreg
