#include "registry/pod_registry.h"

#include "client/base/fork.h"
#include "client/base/status.h"
#include "registry/read/pod_views.h"
#include "registry/write/writer.h"

namespace podreg::internal {
namespace {

class PodRegistry final : public IndexedRegistry {
 public:
  PodRegistry(const std::shared_ptr<PodAccess>& pods, const std::shared_ptr<PodViews>& source,
              const RegistryOptions& options, BackendFactory open)
      : IndexedRegistry(source, options, std::move(open)),
        source_(source),
        writer_(MakeForkSafe<Writer>(pods, options)) {}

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

  HealthReport Health() override { return HealthWith(writer_->Health()); }
  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    return source_->Explain(name, views_);
  }

 private:
  const std::shared_ptr<PodViews> source_;
  const std::shared_ptr<Writer> writer_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<IndexedRegistry>> MakePodRegistry(
    const std::shared_ptr<PodAccess>& pods, RegistryOptions options, BackendFactory open) {
  PODREG_RETURN_IF_ERROR(CheckOptions(options));
  return MakeForkSafe<PodRegistry>(pods, std::make_shared<PodViews>(pods, options), options,
                                   std::move(open));
}

}  // namespace podreg::internal
