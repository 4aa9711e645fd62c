#include "registry/pod_registry.h"

#include <algorithm>
#include <set>

#include "client/base/fork.h"
#include "client/base/status.h"
#include "registry/read/reader.h"
#include "registry/write/announcer.h"
#include "registry/write/writer.h"
#include "watcher/cache/health_parts.h"

namespace podreg::internal {
namespace {

class PodRegistry final : public Registry {
 public:
  PodRegistry(const std::shared_ptr<PodAccess>& pods, const RegistryOptions& options)
      : reader_(pods, options), writer_(MakeForkSafe<Writer>(pods, options)) {}

  absl::Status Register(const Service& service) override {
    return writer_->Register({&service, 1});
  }
  absl::Status RegisterAll(const std::vector<Service>& services) override {
    return writer_->Register(services);
  }
  absl::Status Deregister(const Service& service) override { return writer_->Deregister(service); }
  absl::StatusOr<Announcement> Announce(const Service& service) override {
    return internal::Announce(writer_, service);
  }

  absl::StatusOr<Snapshot> GetService(std::string_view name) override {
    return reader_.GetService(name);
  }
  absl::StatusOr<std::vector<Service>> ListServices() override { return reader_.ListServices(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    return reader_.Watch(options);
  }
  absl::Status WaitForSync(std::string_view name, const CallOptions& call) override {
    return reader_.WaitForSync(name, call);
  }
  HealthReport Health() override {
    HealthReport whole = reader_.Health();
    if (const HealthReport writing = writer_->Health(); !writing.synced())
      MergeHealth(writing, whole);
    return whole;
  }
  RegistryStats Stats() override { return reader_.Stats(); }
  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    return reader_.Explain(name);
  }

 private:
  Reader reader_;
  const std::shared_ptr<Writer> writer_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> MakePodRegistry(const std::shared_ptr<PodAccess>& pods,
                                                          RegistryOptions options) {
  if (options.dialects.empty()) return Invalid("a registry needs at least one dialect");
  if (std::min({options.timeout, options.announce_timeout, options.idle_timeout}) <= Duration(0)) {
    return Invalid("timeout, announce_timeout and idle_timeout must be positive");
  }
  const std::set<Dialect> distinct(options.dialects.begin(), options.dialects.end());
  options.dialects.assign(distinct.begin(), distinct.end());
  return MakeForkSafe<PodRegistry>(pods, options);
}

}  // namespace podreg::internal
