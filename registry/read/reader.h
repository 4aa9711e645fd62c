// The reading half of a registry on pods.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/view_table.h"

namespace podreg::internal {

// Thread-safe. Its functions have the contracts of Registry's.
class Reader {
 public:
  Reader(std::shared_ptr<PodAccess> pods, RegistryOptions options)
      : pods_(std::move(pods)), options_(std::move(options)), views_(pods_, options_) {}

  absl::StatusOr<Snapshot> GetService(std::string_view name) { return views_.Get(name); }
  absl::StatusOr<std::vector<Service>> ListServices();
  absl::StatusOr<Watcher> Watch(const WatchOptions& options);
  absl::Status WaitForSync(std::string_view name, const CallOptions& call);
  HealthReport Health() { return views_.Health(); }
  RegistryStats Stats() { return views_.Stats(); }
  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name);

 private:
  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;
  ViewTable views_;
};

}  // namespace podreg::internal
