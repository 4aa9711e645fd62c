// What a reflector fills: a copy of the objects that match one query, and how far to trust it.
#pragma once

#include "watcher/cache/object_key.h"
#include "watcher/cache/position.h"
#include "watcher/cache/source_health.h"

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
  const SourceHealth& health() const { return health_; }
  // It stays at the start unless a reflector fills the cache.
  const std::shared_ptr<WatchPosition>& position() const { return position_; }

 protected:
  void MarkSyncedLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  virtual void PublishHealth(const HealthReport& health) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  mutable Mutex mutex_;

 private:
  // It changes only under the mutex, and after the listeners have been told.
  SourceHealth health_;
  const size_t source_ = health_.Add();
  const std::shared_ptr<WatchPosition> position_ = std::make_shared<WatchPosition>();
};

}  // namespace podreg::internal
