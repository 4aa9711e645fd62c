// A backend of your own, and a plugin that works on any backend.
#include <podreg/registry/follow.h>
#include <podreg/registry/resolver.h>

#include <condition_variable>
#include <iostream>
#include <mutex>

namespace {

// Gives the replay, if there is one, and then waits until it is stopped.
class FixedSource final : public podreg::Watcher::Source {
 public:
  explicit FixedSource(std::vector<podreg::Service> replay) : replay_(std::move(replay)) {}

  absl::StatusOr<podreg::Result> Next(podreg::Deadline deadline) override {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return stopped_ || next_ < replay_.size(); });
    if (stopped_) return absl::CancelledError("stopped");
    if (next_ == replay_.size()) return absl::DeadlineExceededError("no change");
    return podreg::Result{.action = podreg::Action::kCreate, .service = replay_[next_++]};
  }

  void Stop() override {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

 private:
  const std::vector<podreg::Service> replay_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t next_ = 0;
  bool stopped_ = false;
};

// One address for each service, from the options: for running a program on a laptop.
class FixedRegistry final : public podreg::Registry {
 public:
  explicit FixedRegistry(const podreg::RegistryOptions& options) : addresses_(options.extra) {}

  absl::Status Register(const podreg::Service& /*service*/) override { return ReadOnly(); }
  absl::Status Deregister(const podreg::Service& /*service*/) override { return ReadOnly(); }

  absl::StatusOr<podreg::Snapshot> GetService(std::string_view name) override {
    if (!addresses_.contains(std::string(name))) return absl::NotFoundError("no such service");
    return podreg::Snapshot(Services(name));
  }

  absl::StatusOr<std::vector<podreg::Service>> ListServices() override { return Services(""); }

  absl::StatusOr<podreg::Watcher> Watch(const podreg::WatchOptions& options) override {
    return podreg::Watcher(std::make_shared<FixedSource>(
        options.replay ? Services(options.service) : std::vector<podreg::Service>()));
  }

 private:
  static absl::Status ReadOnly() { return absl::UnimplementedError("this registry is read-only"); }

  std::vector<podreg::Service> Services(std::string_view wanted) const {
    std::vector<podreg::Service> services;
    for (const auto& [name, address] : addresses_) {
      if (!wanted.empty() && name != wanted) continue;
      services.push_back({.name = name, .nodes = {{.id = address, .address = address}}});
    }
    return services;
  }

  const std::map<std::string, std::string> addresses_;
};

// Stands for your framework.
void SetServers(const podreg::Resolution& resolution) {
  for (const podreg::EndpointGroup& group : resolution.groups) {
    for (const podreg::IpEndpoint& one : group.endpoints) {
      if (one.share > 0) std::cout << "server " << one.ip << ":" << one.port << "\n";
    }
  }
}

absl::StatusOr<podreg::Subscription> Plug(const std::shared_ptr<podreg::Registry>& registry,
                                          const podreg::Target& target) {
  return podreg::FollowTarget(registry, target,
                              [registry, resolver = podreg::TargetResolver(target)]() mutable {
                                const auto resolution = resolver.Resolve(*registry);
                                if (resolution.ok()) SetServers(*resolution);
                              });
}

}  // namespace

int main() {
  const absl::Status added =
      podreg::AddBackend("fixed", [](const podreg::RegistryOptions& options) {
        return std::make_shared<FixedRegistry>(options);
      });
  auto registry = podreg::OpenRegistry("fixed", {.extra = {{"orders", "127.0.0.1:8080"}}});
  if (!added.ok() || !registry.ok()) return 1;
  auto plugged = Plug(*registry, {.service = "orders"});
  return plugged.ok() && plugged->WaitForSync().ok() ? 0 : 1;
}
