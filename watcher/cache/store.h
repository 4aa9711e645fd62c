// The objects that match one query, and the listeners to their changes.
//
// A listener first gets everything that is there, and from then on every change, in order. The two
// sides of a change have the same uid: a recreated object is a removal and then an addition.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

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
// store nor run a user's code.
struct StoreListener {
  std::function<void(std::span<const ObjectChange>, ChangeCause)> on_changes{};
  // Called when it is attached, on each failure, and on each recovery.
  std::function<void(const HealthReport&)> on_health{};
};

// Thread-safe.
class Store {
 public:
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

 private:
  std::vector<ObjectPtr> Sorted() const;
  void Publish(std::span<const ObjectChange> changes, ChangeCause cause) const;
  void PublishHealth() const;
  void MarkSyncedLocked();

  mutable std::mutex mutex_;
  mutable std::condition_variable health_changed_;
  ObjectSet<ObjectPtr> objects_;
  std::list<StoreListener> listeners_;
  HealthReport health_{.state = HealthReport::State::kStarting,
                       .since = std::chrono::system_clock::now()};
};

}  // namespace podreg::internal
