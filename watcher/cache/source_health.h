// How far a cache or an index can be trusted: as far as the worst of its sources.
#pragma once

#include <vector>

#include "client/base/mutex.h"
#include "podreg/client/client.h"
#include "podreg/watcher/health.h"

namespace podreg::internal {

// The report of a view that nothing feeds any more.
HealthReport StoppedHealth();

// As for a status: a copy to hand to another thread.
HealthReport Unshared(const HealthReport& health);

// Folds `part` into `whole`, which is as bad as its worst part.
void MergeHealth(const HealthReport& part, HealthReport& whole);

// Thread-safe. Its lock is held only for a moment, so that a probe never waits.
class SourceHealth {
 public:
  // Returns the source's number. It is in that state until it says otherwise.
  size_t Add(HealthReport::State state = HealthReport::State::kStarting);
  void Set(size_t source, const HealthReport& health);
  // For when the sources are about to end, and whoever waits for them must go on.
  void MarkAllSynced();

  HealthReport report() const;

  // OK from the first sync on. Before it, the cause as soon as an attempt has failed. With
  // `failures`, it passes over that many failed attempts, and updates the count.
  absl::Status WaitForSync(const CallOptions& call, uint64_t* failures = nullptr) const;

 private:
  void Merge() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  mutable Condition changed_;
  std::vector<HealthReport> sources_ ABSL_GUARDED_BY(mutex_);
  HealthReport whole_ ABSL_GUARDED_BY(mutex_);
  uint64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace podreg::internal
