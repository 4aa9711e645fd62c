// The objects that match one query, and the listeners to their changes.
//
// A listener first gets everything that is there, and from then on every change, in order. The two
// sides of a change have the same uid: a recreated object is a removal and then an addition.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/client/client.h"
#include "podreg/watcher/health.h"
#include "watcher/cache/object_key.h"

namespace podreg::internal {

// `before` is null for an addition, and `after` for a removal.
struct ObjectChange {
  ObjectPtr before{};
  ObjectPtr after{};

  const ObjectPtr& object() const { return after ? after : before; }
};

enum class ChangeCause { kFirstList, kRelist, kEvent };

// Runs on the writer's thread with the store locked. It must be quick, and must neither call the
// store nor run a user's code. What it logs reaches the sink once the store is unlocked.
struct StoreListener {
  std::function<void(std::span<const ObjectChange>, ChangeCause)> on_changes{};
  // Called when it is attached, on each failure, and on each recovery.
  std::function<void(const HealthReport&)> on_health{};
};

// Makes what a store keeps of an object, with the same name and uid. `held` is what it has under
// that name and uid, or null. It runs on the thread that fills the store.
using Transform = std::function<ObjectPtr(const Object& arrived, const Object* held)>;

// Thread-safe.
class Store {
 public:
  explicit Store(Transform transform = nullptr) : transform_(std::move(transform)) {}

  // Keeps a listener attached and the store alive.
  class Attachment {
   public:
    Attachment(std::shared_ptr<Store> store, StoreListener listener);
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment();

    Store& store() const { return *store_; }

   private:
    std::shared_ptr<Store> store_;
    std::list<StoreListener>::iterator position_;
  };

  // Whoever fills the store passes each object through this first.
  ObjectPtr Transformed(ObjectPtr arrived) const;
  bool transforms() const { return transform_ != nullptr; }

  // Swaps in a complete list, and tells the listeners the difference. The first is the first sync.
  void Replace(std::vector<ObjectPtr> objects);
  void Put(ObjectPtr object);
  void Remove(const ObjectKey& key);

  void MarkSynced();
  void MarkFailed(const absl::Status& error, std::chrono::system_clock::time_point since);

  // Null if it is absent.
  ObjectPtr Find(const ObjectKey& key) const;
  // Hands over every object, sorted, while no change can happen.
  void Inspect(const std::function<void(std::vector<ObjectPtr>)>& visit) const;
  std::vector<ObjectPtr> List() const;
  HealthReport health() const;

  // Returns OK once there has been a list, or the cause as soon as an attempt has failed.
  absl::Status WaitForSync(const CallOptions& call) const;
  // The same, but it passes over the first `failures` failed attempts, and updates that count.
  absl::Status WaitForSync(const CallOptions& call, uint64_t& failures) const;

 private:
  std::vector<ObjectPtr> Sorted() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish(std::span<const ObjectChange> changes, ChangeCause cause) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishHealth() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkSyncedLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Transform transform_;
  mutable Mutex mutex_;
  mutable Condition health_changed_;
  ObjectSet<ObjectPtr> objects_ ABSL_GUARDED_BY(mutex_);
  std::list<StoreListener> listeners_ ABSL_GUARDED_BY(mutex_);
  uint64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
  HealthReport health_ ABSL_GUARDED_BY(mutex_){.state = HealthReport::State::kStarting,
                                               .since = std::chrono::system_clock::now()};
};

}  // namespace podreg::internal
