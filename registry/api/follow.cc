#include "podreg/registry/follow.h"

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/api/other_reader.h"
#include "registry/api/watcher_feed.h"
#include "watcher/cache/backoff.h"

namespace podreg {
namespace internal {
namespace {

using OnChange = std::function<void(const std::set<std::string>&)>;

// Opens its watcher on the subscription's thread, and gathers the names in each burst of results.
class FollowFeed final : public WatcherFeed {
 public:
  // `on_change` also runs for the first refusal, if `tells_refusal`.
  FollowFeed(std::shared_ptr<Registry> registry, WatchOptions options, OnChange on_change,
             bool tells_refusal)
      : WatcherFeed(std::move(registry), Watcher(),
                    [this](const Result& result) { changed_.insert(result.service.name); }),
        options_(std::move(options)),
        on_change_(std::move(on_change)),
        tells_refusal_(tells_refusal) {}

  absl::Status Sync(const std::stop_token& stop) override {
    if (std::exchange(tried_, true) && !Sleep(*RealClock(), backoff_.Next({}), stop)) {
      return absl::CancelledError("stopped");
    }
    absl::StatusOr<Watcher> watcher = registry_->Watch({.service = options_.service,
                                                        .stop = stop,
                                                        .by_namespace = true,
                                                        .names_only = true,
                                                        .for_calls = options_.for_calls});
    if (watcher.ok()) {
      watcher_ = *std::move(watcher);
    } else if (absl::IsInvalidArgument(watcher.status())) {
      // Nothing can ever register under such a name, so its empty state is final.
      bad_name_ = watcher.status();
    } else {
      const bool refused = !IsTransient(watcher.status()) && !stop.stop_requested();
      if (refused && std::exchange(tells_refusal_, false)) CallUser(on_change_, changed_);
      return watcher.status();
    }
    if (!stop.stop_requested()) CallUser(on_change_, changed_);
    return absl::OkStatus();
  }

  absl::StatusOr<Delivered> DeliverNext(bool wait, const std::stop_token& stop) override {
    if (bad_name_.ok()) return WatcherFeed::DeliverNext(wait, stop);
    if (wait) return bad_name_;
    return Delivered::kNothing;
  }

  void EndBurst() {
    if (!changed_.empty()) on_change_(std::exchange(changed_, {}));
  }

 private:
  const WatchOptions options_;
  const OnChange on_change_;
  bool tells_refusal_;
  // A built-in backend's Watch only looks at a sync that retries by itself, so it can ask often.
  Backoff backoff_{{.min_retry_delay = Duration(100), .max_retry_delay = Duration(1000)}};
  bool tried_ = false;
  absl::Status bad_name_;
  std::set<std::string> changed_;
};

absl::StatusOr<Subscription> Start(const std::shared_ptr<Registry>& registry,
                                   const WatchOptions& options, OnChange on_change,
                                   bool tells_refusal) {
  if (!registry || !on_change) return Invalid("the registry or the callback is empty");
  auto feed = std::make_shared<FollowFeed>(registry, options, std::move(on_change), tells_refusal);
  auto end_burst = [following = feed.get()] { following->EndBurst(); };
  return Deliver(
      {.feed = std::move(feed), .on_burst_end = end_burst, .health = HealthOf(registry)});
}

}  // namespace
}  // namespace internal

absl::StatusOr<Subscription> Follow(
    const std::shared_ptr<Registry>& registry, const std::string& service,
    std::function<void(const std::set<std::string>& changed)> on_change) {
  return internal::Start(registry, {.service = service}, std::move(on_change), false);
}

absl::StatusOr<Subscription> FollowEveryTarget(
    const std::shared_ptr<Registry>& registry,
    std::function<void(const std::set<std::string>& changed)> on_change) {
  return internal::Start(registry, {.for_calls = true}, std::move(on_change), false);
}

absl::StatusOr<Subscription> FollowTarget(const std::shared_ptr<Registry>& registry,
                                          const Target& target, std::function<void()> on_change) {
  if (!registry || !on_change) return internal::Invalid("the registry or the callback is empty");
  PODREG_ASSIGN_OR_RETURN(const auto other, internal::OtherReader(*registry, target));
  return internal::Start(
      other ? other : registry, {.service = target.service, .for_calls = true},
      [on_change = std::move(on_change)](const auto& /*changed*/) { on_change(); },
      other != nullptr);
}

}  // namespace podreg
