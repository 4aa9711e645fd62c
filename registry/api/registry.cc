// The operations that every backend gets for free.
#include "podreg/registry/registry.h"

#include <algorithm>
#include <atomic>

#include "client/base/mutex.h"
#include "client/base/status.h"
#include "registry/api/watcher_feed.h"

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

  absl::Status Update(const Service& service) override {
    const MutexLock lock(mutex_);
    if (service.name != service_.name) return Invalid("an update cannot change the name");
    if (withdrawn_) return absl::FailedPreconditionError("the announcement was withdrawn");
    PODREG_RETURN_IF_ERROR(registry_->Register(service));
    service_ = service;
    return absl::OkStatus();
  }

  absl::Status Withdraw() override {
    const MutexLock lock(mutex_);
    withdrawn_ = true;
    if (!gone_) PODREG_RETURN_IF_ERROR(registry_->Deregister(service_));
    gone_ = true;
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<Registry> registry_;
  std::atomic<bool> withdrawn_ = false;
  // Held through each call to the backend, so that they take effect in order.
  Mutex mutex_;
  Service service_ ABSL_GUARDED_BY(mutex_);
  bool gone_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace
}  // namespace internal

absl::Status Registry::WaitForSync(std::string_view name, const CallOptions& /*call*/) {
  const absl::Status status = name.empty() ? ListServices().status() : GetService(name).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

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
  return internal::Deliver({.feed = std::make_shared<internal::WatcherFeed>(
                                weak_from_this().lock(), std::move(watcher), std::move(callback)),
                            .health = internal::HealthOf(weak_from_this())});
}

absl::StatusOr<Snapshot> Registry::GetForCalls(std::string_view name, const CallOptions& call) {
  if (call.deadline != kNoDeadline || call.stop.stop_possible()) {
    // A name that no service can have is for the lookup to report.
    absl::Status synced = WaitForSync(name, call);
    if (!synced.ok() && !absl::IsInvalidArgument(synced)) return synced;
  }
  return GetService(name);
}

absl::StatusOr<Policy> Registry::GetPolicy(std::string_view /*name*/,
                                           const PolicyOptions& /*options*/) {
  return absl::UnimplementedError("this registry has no policies");
}

absl::StatusOr<PolicyOutcome> Registry::ChangePolicy(std::string_view /*name*/,
                                                     const PolicyChange& /*change*/,
                                                     const PolicyOptions& /*options*/) {
  return absl::UnimplementedError("this registry has no policies");
}

bool NamespaceScope::Reads(std::string_view namespace_name) const {
  return read.empty() || std::ranges::any_of(read, [&](const std::string& one) {
           return one == kAllNamespaces || one == namespace_name;
         });
}

absl::StatusOr<std::shared_ptr<Registry>> Registry::OpenNamespace(const std::string& name) {
  return absl::UnimplementedError("this registry cannot read the namespace " +
                                  internal::Quote(name));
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
  std::vector<Explanation> explanations;
  for (const Service& service : services) {
    if (!name.empty() && service.name != name) continue;
    for (const Node& node : service.nodes) {
      explanations.push_back({.service = service.name,
                              .namespace_name = node.namespace_name,
                              .pod = node.pod,
                              .live = true,
                              .reason = "registered as " + node.id});
    }
  }
  return explanations;
}

}  // namespace podreg
