// Which view serves each name. Views start on demand and end when idle.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/base/worker.h"
#include "registry/read/view.h"

namespace podreg::internal {

// Thread-safe. The empty name stands for the view of every service.
class ViewTable {
 public:
  ViewTable(std::shared_ptr<PodAccess> pods, RegistryOptions options)
      : pods_(std::move(pods)), options_(std::move(options)) {}

  absl::StatusOr<Snapshot> Get(std::string_view name);

  // Waits for the first sync. While the result is held, this view goes on serving the name, so
  // that a name's results and snapshots agree.
  absl::StatusOr<std::shared_ptr<View>> Hold(const std::string& name, const CallOptions& call);

  HealthReport Health();
  RegistryStats Stats();

 private:
  struct Binding {
    std::shared_ptr<View> view;
    bool has_own_view = false;
    std::optional<Snapshot> snapshot;
    Deadline last_used;
  };

  absl::Status CheckName(std::string_view name) const;
  absl::StatusOr<Snapshot> Rebuild(const std::string& name);
  absl::StatusOr<std::shared_ptr<Binding>> Acquire(const std::string& name,
                                                   const CallOptions& call);
  absl::StatusOr<std::shared_ptr<Binding>> AcquireLocked(const std::string& name);
  void ReleaseIfEmpty(const std::string& name);
  void EndIdleViews();
  std::vector<std::shared_ptr<View>> Views();
  const Clock& clock() const { return *options_.connection.clock; }

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;
  const std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();

  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Binding>> bindings_;
  size_t named_views_ = 0;
  bool janitor_started_ = false;
  Worker janitor_;
};

}  // namespace podreg::internal
