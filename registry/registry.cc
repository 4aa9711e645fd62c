// The operations that every backend gets for free.
#include "podreg/registry/registry.h"

#include <atomic>

#include "client/status.h"
#include "client/wait.h"
#include "podreg/registry/follow.h"
#include "watcher/backoff.h"
#include "watcher/subscription_state.h"

namespace podreg {
namespace internal {
namespace {

// Registers once and deregisters at the end.
class PlainAnnouncement final : public Announcement::Source {
 public:
  PlainAnnouncement(std::shared_ptr<Registry> registry, Service service)
      : registry_(std::move(registry)), service_(std::move(service)) {}

  AnnouncementReport report() const override {
    if (!withdrawn_) return {.state = AnnouncementReport::State::kRegistered};
    return {.state = AnnouncementReport::State::kWithdrawn,
            .error = absl::CancelledError("the announcement was withdrawn")};
  }
  absl::Status WaitUntilRegistered(Deadline /*deadline*/) const override { return report().error; }
  absl::Status Withdraw() override {
    return withdrawn_.exchange(true) ? absl::OkStatus() : registry_->Deregister(service_);
  }

 private:
  const std::shared_ptr<Registry> registry_;
  const Service service_;
  std::atomic<bool> withdrawn_ = false;
};

std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry) {
  return [registry = std::move(registry)] {
    const std::shared_ptr<Registry> alive = registry.lock();
    return alive ? alive->Health() : StoppedHealth();
  };
}

// Passes on each result, and calls `on_drained` whenever none is waiting or a burst has grown long,
// until that returns false.
template <typename OnResult, typename OnDrained>
absl::Status Pump(const Watcher& watcher, const std::stop_token& stop, OnResult on_result,
                  OnDrained on_drained) {
  constexpr size_t kLongestBurst = 10'000;
  const std::stop_callback interrupt(stop, [&] { watcher.Stop(); });
  // Counts from 1 at the start, where on_drained is due even if nothing comes.
  size_t burst = 1;
  bool counting = true;
  while (true) {
    const absl::StatusOr<Result> result = watcher.Next(burst > 0 ? Deadline() : kNoDeadline);
    if (stop.stop_requested()) return absl::OkStatus();
    if (!result.ok() && !absl::IsDeadlineExceeded(result.status())) return result.status();
    if (result.ok()) on_result(*result);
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
    const absl::StatusOr<Watcher> watcher = registry.Watch({.service = service, .stop = stop});
    if (stop.stop_requested()) return absl::OkStatus();
    if (watcher.ok()) {
      announce();
      return Pump(
          *watcher, stop, [&](const Result& result) { changed.insert(result.service.name); },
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

absl::Status Registry::RegisterAll(const std::vector<Service>& services) {
  for (const Service& service : services) PODREG_RETURN_IF_ERROR(Register(service));
  return absl::OkStatus();
}

absl::StatusOr<Announcement> Registry::Announce(const Service& service) {
  std::shared_ptr<Registry> self = weak_from_this().lock();
  if (!self) return absl::FailedPreconditionError("Announce needs a registry in a std::shared_ptr");
  PODREG_RETURN_IF_ERROR(Register(service));
  return Announcement(std::make_shared<internal::PlainAnnouncement>(std::move(self), service));
}

absl::StatusOr<Subscription> Registry::Subscribe(const WatchOptions& options,
                                                 std::function<void(const Result&)> callback) {
  if (!callback) return internal::Invalid("the callback is empty");
  PODREG_ASSIGN_OR_RETURN(Watcher watcher, Watch(options));
  auto body = [watcher = std::make_shared<Watcher>(std::move(watcher)),
               keep_alive = weak_from_this().lock(), callback = std::move(callback)](
                  const std::stop_token& stop, internal::Progress& progress) {
    return internal::Pump(
        *watcher, stop, [&](const Result& result) { internal::CallUser(callback, result); },
        [&] {
          progress.Synced();
          return false;
        });
  };
  return internal::StartSubscription(
      {.body = std::move(body), .health = internal::HealthOf(weak_from_this())});
}

HealthReport Registry::Health() { return {}; }

RegistryStats Registry::Stats() {
  RegistryStats stats;
  for (const Service& service : ListServices().value_or(std::vector<Service>())) {
    stats.nodes_per_service[service.name] += service.nodes.size();
  }
  return stats;
}

absl::StatusOr<std::vector<Explanation>> Registry::Explain(std::string_view name) {
  PODREG_ASSIGN_OR_RETURN(const std::vector<Service> services, ListServices());
  std::vector<Explanation> claims;
  for (const Service& service : services) {
    if (!name.empty() && service.name != name) continue;
    for (const Node& node : service.nodes) {
      claims.push_back({.service = service.name,
                        .namespace_name = node.namespace_name,
                        .pod = node.pod,
                        .live = true,
                        .reason = "registered as " + node.id});
    }
  }
  return claims;
}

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
