#include "podreg/registry/follow.h"

#include "client/base/status.h"
#include "client/base/wait.h"
#include "registry/api/result_feed.h"
#include "watcher/cache/backoff.h"
#include "watcher/delivery/subscription_state.h"

namespace podreg {
namespace internal {
namespace {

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
