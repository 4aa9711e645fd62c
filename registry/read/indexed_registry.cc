#include "registry/read/indexed_registry.h"

#include <algorithm>
#include <set>

#include "client/base/status.h"
#include "registry/read/watchers.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {

absl::StatusOr<std::vector<Service>> IndexedRegistry::ListMatching(const Target& target) {
  PODREG_ASSIGN_OR_RETURN(const std::vector<Snapshot> snapshots, Snapshots(target.service));
  std::vector<Service> services;
  for (const Snapshot& snapshot : snapshots) {
    std::ranges::move(Select(snapshot, target.filter), std::back_inserter(services));
  }
  return services;
}

absl::StatusOr<std::vector<Snapshot>> IndexedRegistry::Snapshots(const std::string& name) {
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Index> index, views_.Open(name, {}));
  return SnapshotControl::MakeEach(index->States(name), index->liveness());
}

absl::StatusOr<Watcher> IndexedRegistry::WatchMatching(const WatchOptions& options,
                                                       const Filter& filter) {
  PODREG_ASSIGN_OR_RETURN(const auto index, views_.Open(options.service, {.stop = options.stop}));
  Watcher watcher = WatchIndex(index, options, filter);
  if (options.service.empty()) views_.EndNamedViews(options.stop);
  return watcher;
}

absl::Status IndexedRegistry::WaitForSync(std::string_view name, const CallOptions& call) {
  return views_.Open(std::string(name), call).status();
}

absl::Status CheckOptions(RegistryOptions& options) {
  if (options.dialects.empty()) return Invalid("a registry needs at least one dialect");
  if (std::min({options.timeout, options.announce_timeout, options.idle_timeout}) <= Duration(0)) {
    return Invalid("timeout, announce_timeout and idle_timeout must be positive");
  }
  const std::set<Dialect> distinct(options.dialects.begin(), options.dialects.end());
  options.dialects.assign(distinct.begin(), distinct.end());
  return absl::OkStatus();
}

}  // namespace podreg::internal
