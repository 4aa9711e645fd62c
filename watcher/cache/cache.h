// What a reflector fills: a copy of the objects that match one query, and how far to trust it.
#pragma once

#include <functional>

#include "client/base/mutex.h"
#include "podreg/client/client.h"
#include "podreg/watcher/health.h"
#include "watcher/cache/object_key.h"

namespace podreg::internal {

// One thread at a time fills it, and any may read it.
class Cache {
 public:
  virtual ~Cache() = default;

  // A list takes effect at its end, all at once. The first is the first sync.
  virtual void BeginList() = 0;
  virtual void AddToList(ObjectPtr object) = 0;
  virtual void EndList() = 0;
  // The three in one.
  void Replace(std::vector<ObjectPtr> objects);

  virtual void Put(ObjectPtr object) = 0;
  virtual void Remove(const ObjectKey& key) = 0;
  virtual bool empty() const = 0;

  void MarkSynced();
  void MarkFailed(const absl::Status& error, std::chrono::system_clock::time_point since);
  HealthReport health() const;

  // Returns OK once there has been a list, or the cause as soon as an attempt has failed.
  absl::Status WaitForSync(const CallOptions& call) const;
  // The same, but it passes over the first `failures` failed attempts, and updates that count.
  absl::Status WaitForSync(const CallOptions& call, uint64_t& failures) const;

 protected:
  void MarkSyncedLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  virtual void PublishHealth() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  mutable Mutex mutex_;
  HealthReport health_ ABSL_GUARDED_BY(mutex_){.state = HealthReport::State::kStarting,
                                               .since = std::chrono::system_clock::now()};

 private:
  mutable Condition health_changed_;
  uint64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace podreg::internal
