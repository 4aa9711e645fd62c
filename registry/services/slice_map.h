// The Services in a store of slices, and the difference that an event makes to their nodes.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "client/base/worker.h"
#include "registry/services/service_slices.h"

namespace podreg::internal {

// How long after its latest step a repack counts as over, though some slice still has other ports.
inline constexpr Duration kRepackPatience = std::chrono::seconds(5);

// Thread-safe.
class SliceMap {
 public:
  // `index` must outlive it.
  SliceMap(Index& index, std::shared_ptr<const Clock> clock)
      : index_(index), clock_(std::move(clock)) {}

  void Apply(std::span<const SliceStore::Change> changes, ChangeCause cause);

 private:
  // The namespace and the name.
  using Key = std::pair<std::string, std::string>;

  // Both are of one Service, and one may be null.
  void Replace(const SlicePtr& before, const SlicePtr& after, std::set<Key>& touched)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish(const std::set<Key>& touched, uint32_t ready_since)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool StartTimer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndStalledRepacks(const std::stop_token& stop);

  Index& index_;
  const std::shared_ptr<const Clock> clock_;
  Mutex mutex_;
  Condition repacks_changed_;
  EntryFactory factory_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, ServiceSlices> services_ ABSL_GUARDED_BY(mutex_);
  // When each Service that has strays drops them.
  std::map<Key, Deadline> repacks_ ABSL_GUARDED_BY(mutex_);
  // Most views never see a repack, and so have no such thread.
  std::unique_ptr<Worker> timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
