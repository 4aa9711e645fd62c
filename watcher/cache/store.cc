#include "watcher/cache/store.h"

#include <algorithm>
#include <array>

#include "client/base/deferred_log.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

using State = HealthReport::State;

std::vector<ObjectPtr> SortedByKey(std::vector<ObjectPtr> objects) {
  std::ranges::sort(objects, {}, [](const ObjectPtr& object) { return KeyOf(object); });
  return objects;
}

}  // namespace

Store::Attachment::Attachment(std::shared_ptr<Store> store, StoreListener listener)
    : store_(std::move(store)) {
  const DeferredLog log;
  const MutexLock lock(store_->mutex_);
  std::vector<ObjectChange> replay;
  for (ObjectPtr& object : store_->Sorted()) replay.push_back({.after = std::move(object)});
  listener.on_changes(replay, ChangeCause::kFirstList);
  if (listener.on_health) listener.on_health(store_->health_);
  position_ = store_->listeners_.insert(store_->listeners_.end(), std::move(listener));
}

Store::Attachment::~Attachment() {
  const MutexLock lock(store_->mutex_);
  store_->listeners_.erase(position_);
}

ObjectPtr Store::Transformed(ObjectPtr arrived) const {
  if (!transform_) return arrived;
  const ObjectPtr held = Find(KeyOf(arrived));
  return transform_(*arrived, held && held->uid() == arrived->uid() ? held.get() : nullptr);
}

void Store::Replace(std::vector<ObjectPtr> objects) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  ObjectSet<ObjectPtr> next(objects.size());
  std::vector<ObjectChange> changes;
  if (objects_.empty()) changes.reserve(objects.size());
  for (ObjectPtr& object : objects) {
    if (next.contains(object)) continue;
    ObjectPtr before;
    if (const auto known = objects_.find(object);
        known != objects_.end() && (*known)->uid() == object->uid()) {
      before = *known;
      objects_.erase(known);
    }
    // Versions alone cannot tell: a restored etcd hands out the same numbers again.
    const bool unchanged = before && before->SameState(*object);
    next.insert(unchanged ? before : object);
    if (!unchanged) changes.push_back({.before = std::move(before), .after = std::move(object)});
  }
  std::vector<ObjectChange> removals;
  for (ObjectPtr& gone : Sorted()) removals.push_back({.before = std::move(gone)});
  changes.insert(changes.begin(), removals.begin(), removals.end());
  objects_ = std::move(next);
  objects = std::vector<ObjectPtr>();
  Publish(changes,
          health_.state == State::kStarting ? ChangeCause::kFirstList : ChangeCause::kRelist);
  if (health_.state == State::kStarting) MarkSyncedLocked();
}

void Store::Put(ObjectPtr object) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  ObjectPtr before;
  if (auto known = objects_.extract(object)) before = std::move(known.value());
  // Listeners may know an object by its address, so one that has not changed stays.
  const bool unchanged = before && before->SameState(*object);
  objects_.insert(unchanged ? before : object);
  if (unchanged) return;
  if (before && before->uid() != object->uid()) {
    Publish(std::array{ObjectChange{.before = before}, ObjectChange{.after = object}},
            ChangeCause::kEvent);
  } else {
    Publish(std::array{ObjectChange{.before = std::move(before), .after = std::move(object)}},
            ChangeCause::kEvent);
  }
}

void Store::Remove(const ObjectKey& key) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const auto known = objects_.find(key);
  if (known == objects_.end()) return;
  // What the listeners were told is removed, whatever the DELETED event carried.
  const std::array removal{ObjectChange{.before = *known}};
  objects_.erase(known);
  Publish(removal, ChangeCause::kEvent);
}

void Store::MarkSynced() {
  const MutexLock lock(mutex_);
  MarkSyncedLocked();
}

void Store::MarkSyncedLocked() {
  if (health_.synced()) return;
  health_.state = State::kSynced;
  health_.since = std::chrono::system_clock::now();
  PublishHealth();
}

void Store::MarkFailed(const absl::Status& error, std::chrono::system_clock::time_point since) {
  const MutexLock lock(mutex_);
  if (health_.synced()) {
    health_.state = State::kStale;
    health_.since = since;
  }
  ++failures_;
  health_.last_error = Unshared(error);
  PublishHealth();
}

ObjectPtr Store::Find(const ObjectKey& key) const {
  const MutexLock lock(mutex_);
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : *found;
}

void Store::Inspect(const std::function<void(std::vector<ObjectPtr>)>& visit) const {
  const MutexLock lock(mutex_);
  visit(Sorted());
}

std::vector<ObjectPtr> Store::List() const {
  MutexLock lock(mutex_);
  std::vector<ObjectPtr> all(objects_.begin(), objects_.end());
  // A reader must not hold up events for the length of a sort.
  lock.Unlock();
  return SortedByKey(std::move(all));
}

HealthReport Store::health() const {
  const MutexLock lock(mutex_);
  return {
      .state = health_.state, .since = health_.since, .last_error = Unshared(health_.last_error)};
}

absl::Status Store::WaitForSync(const CallOptions& call) const {
  uint64_t failures = 0;
  return WaitForSync(call, failures);
}

absl::Status Store::WaitForSync(const CallOptions& call, uint64_t& failures) const {
  const auto wake = WakeOnStop(call.stop, mutex_, health_changed_);
  MutexLock lock(mutex_);
  while (health_.state == State::kStarting && failures_ == failures &&
         !call.stop.stop_requested() && health_changed_.Wait(lock, call.deadline)) {
  }
  failures = failures_;
  if (health_.state != State::kStarting) return absl::OkStatus();
  if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (!health_.last_error.ok()) return Unshared(health_.last_error);
  return absl::DeadlineExceededError("timed out waiting for the API server's first list");
}

std::vector<ObjectPtr> Store::Sorted() const {
  return SortedByKey({objects_.begin(), objects_.end()});
}

void Store::Publish(std::span<const ObjectChange> changes, ChangeCause cause) const {
  for (const StoreListener& listener : listeners_) listener.on_changes(changes, cause);
}

void Store::PublishHealth() const {
  for (const StoreListener& listener : listeners_) {
    if (listener.on_health) listener.on_health(health_);
  }
  health_changed_.NotifyAll();
}

}  // namespace podreg::internal
