// The reading half of a registry, over any source of views.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/view_table.h"

namespace podreg::internal {

// A backend derives from it, and adds the writes.
class Reader : public Registry {
 public:
  Reader(std::shared_ptr<ViewSource> source, const RegistryOptions& options)
      : views_(std::move(source), options) {}

  absl::StatusOr<Snapshot> GetService(std::string_view name) final { return views_.Get(name); }
  absl::StatusOr<std::vector<Service>> ListServices() final;
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) final;
  absl::Status WaitForSync(std::string_view name, const CallOptions& call) final;
  HealthReport Health() override { return views_.Health(); }
  RegistryStats Stats() final { return views_.Stats(); }

 protected:
  ViewTable views_;
};

// InvalidArgument if no backend can work with them. It sorts the dialects, and drops repeats.
absl::Status CheckOptions(RegistryOptions& options);

}  // namespace podreg::internal
