// The Services in a store of slices, and the difference that an event makes to their nodes.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/base/worker.h"
#include "registry/read/view.h"
#include "registry/services/service_slices.h"

namespace podreg::internal {

// How long after its latest step a repack counts as over, though some slice still has other ports.
inline constexpr Duration kRepackPatience = std::chrono::seconds(5);

// Thread-safe.
class SliceMap {
 public:
  struct Settings {
    bool include_not_ready = false;
    NodeIndex* index = nullptr;
    std::shared_ptr<Counters> counters{};
    std::shared_ptr<const Clock> clock{};
  };

  // `store` must have the SliceTransform.
  SliceMap(std::shared_ptr<Store> store, Settings settings);

  Store& store() const { return attachment_.store(); }

  // The store's. It waits for a change that is being applied, also one of the timer's.
  HealthReport health() const;

  // Appends the endpoints of `service`, or of every Service if it is empty.
  void Explain(std::string_view service, std::vector<Explanation>& out) const;

 private:
  // The namespace and the name.
  using Key = std::pair<std::string, std::string>;

  void Apply(std::span<const ObjectChange> changes, ChangeCause cause);
  // Both are of one Service, and one may be null.
  void Replace(const SlicePtr& before, const SlicePtr& after, std::set<Key>& touched)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish(const std::set<Key>& touched) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool StartTimer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndStalledRepacks(const std::stop_token& stop);

  const Settings settings_;
  mutable Mutex mutex_;
  Condition repacks_changed_;
  LiveEntryFactory factory_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, ServiceSlices> services_ ABSL_GUARDED_BY(mutex_);
  // When each Service that has strays drops them.
  std::map<Key, Deadline> repacks_ ABSL_GUARDED_BY(mutex_);
  // Most views never see a repack, and so have no such thread.
  std::unique_ptr<Worker> timer_ ABSL_GUARDED_BY(mutex_);
  // Last: it calls the listener at once, and must detach it first.
  Store::Attachment attachment_;
};

}  // namespace podreg::internal
