// What is kept of each object that matches one query, and the listeners to its changes.
//
// A listener first gets everything that is there, and from then on every change, in order. The two
// sides of a change have the same uid: a recreated object is a removal and then an addition.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "client/base/deferred_log.h"
#include "watcher/cache/cache.h"

namespace podreg::internal {

// `before` is null for an addition, and `after` for a removal.
template <typename Item>
struct ItemChange {
  std::shared_ptr<const Item> before{};
  std::shared_ptr<const Item> after{};

  const std::shared_ptr<const Item>& object() const { return after ? after : before; }
};

using ObjectChange = ItemChange<Object>;

enum class ChangeCause { kFirstList, kRelist, kEvent };

// An Item has namespace_name(), name(), uid() and SameState(), as Object does. Thread-safe.
template <typename Item>
class StoreOf : public Cache {
 public:
  using ItemPtr = std::shared_ptr<const Item>;
  using Change = ItemChange<Item>;

  // Gives what to keep of an object, or null for nothing. `held` is what was kept of it, or null.
  using Decoder = std::function<ItemPtr(ObjectPtr arrived, const Item* held)>;

  // Runs on the filling thread with the store locked. It must be quick, and must neither call the
  // store nor run a user's code. What it logs reaches the sink once the store is unlocked.
  struct Listener {
    // Called for each event and list, also for one that changes nothing that is kept.
    std::function<void(std::span<const Change>, ChangeCause)> on_changes{};
    // Called when it is attached, on each failure, and on each recovery.
    std::function<void(const HealthReport&)> on_health{};
  };

  // Keeps a listener attached and the store alive.
  class Attachment {
   public:
    Attachment(std::shared_ptr<StoreOf> store, Listener listener) : store_(std::move(store)) {
      const DeferredLog log;
      const MutexLock lock(store_->mutex_);
      std::vector<Change> replay;
      for (ItemPtr& item : Sorted(store_->All())) replay.push_back({.after = std::move(item)});
      listener.on_changes(replay, ChangeCause::kFirstList);
      if (listener.on_health) listener.on_health(store_->health().report());
      position_ = store_->listeners_.insert(store_->listeners_.end(), std::move(listener));
    }
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment() {
      // Declared first: what the listener owns may have a thread to wait for.
      std::list<Listener> detached;
      const MutexLock lock(store_->mutex_);
      detached.splice(detached.end(), store_->listeners_, position_);
    }

   private:
    std::shared_ptr<StoreOf> store_;
    typename std::list<Listener>::iterator position_;
  };

  explicit StoreOf(Decoder decoder = Whole) : decode_(std::move(decoder)) {}

  // The decoder for a store of objects.
  static ItemPtr Whole(ObjectPtr arrived, const Item* /*held*/) { return arrived; }

  void BeginList() override {
    const MutexLock lock(mutex_);
    listed_ = {};
  }

  void AddToList(ObjectPtr object) override {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    const auto known = items_.find(KeyOf(object));
    if (ItemPtr item = decode_(std::move(object), known == items_.end() ? nullptr : known->get()))
      listed_.push_back(std::move(item));
  }

  void EndList() override {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    ObjectSet<ItemPtr> next(listed_.size());
    std::vector<Change> changes;
    if (items_.empty()) changes.reserve(listed_.size());
    for (ItemPtr& item : std::exchange(listed_, {})) {
      if (next.contains(item)) continue;
      ItemPtr before;
      if (const auto known = items_.find(item);
          known != items_.end() && (*known)->uid() == item->uid()) {
        before = *known;
        items_.erase(known);
      }
      // Versions alone cannot tell: a restored etcd hands out the same numbers again.
      const bool unchanged = before && before->SameState(*item);
      next.insert(unchanged ? before : item);
      if (!unchanged) changes.push_back({.before = std::move(before), .after = std::move(item)});
    }
    std::vector<Change> removals;
    for (ItemPtr& gone : Sorted(All())) removals.push_back({.before = std::move(gone)});
    changes.insert(changes.begin(), removals.begin(), removals.end());
    items_ = std::move(next);
    const bool first = health().report().state == HealthReport::State::kStarting;
    Publish(changes, first ? ChangeCause::kFirstList : ChangeCause::kRelist);
    if (first) MarkSyncedLocked();
  }

  void Put(ObjectPtr object) override {
    Take(std::array{ObjectChange{.after = std::move(object)}}, ChangeCause::kEvent);
  }

  void Remove(const ObjectKey& key) override {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    Changes changes;
    Set(key, nullptr, changes);
    Publish(changes, ChangeCause::kEvent);
  }

  // Makes the changes of another store, all at once.
  void Take(std::span<const ObjectChange> arrived, ChangeCause cause) {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    Changes changes;
    for (const ObjectChange& change : arrived) Set(KeyOf(change.object()), change.after, changes);
    Publish(changes, cause);
  }

  // For a decoder that reads more than the object: once that has changed, `revise` gives what an
  // item is now, or null to leave it. Any thread may call it.
  void Revise(const std::function<ItemPtr(const Item&)>& revise) {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    for (ItemPtr& item : listed_) {
      if (ItemPtr revised = revise(*item)) item = std::move(revised);
    }
    std::vector<Change> changes;
    for (const ItemPtr& item : items_) {
      if (ItemPtr revised = revise(*item)) changes.push_back({item, std::move(revised)});
    }
    for (const Change& change : changes) {
      items_.erase(change.before);
      items_.insert(change.after);
    }
    if (!changes.empty()) Publish(changes, ChangeCause::kEvent);
  }

  bool empty() const override {
    const MutexLock lock(mutex_);
    return items_.empty();
  }

  // Null if it is absent.
  ItemPtr Find(const ObjectKey& key) const {
    const MutexLock lock(mutex_);
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : *found;
  }

  // Hands over every item, sorted, while no change can happen.
  void Inspect(const std::function<void(std::vector<ItemPtr>)>& visit) const {
    const MutexLock lock(mutex_);
    visit(Sorted(All()));
  }

  std::vector<ItemPtr> List() const {
    MutexLock lock(mutex_);
    std::vector<ItemPtr> all = All();
    // A reader must not hold up events for the length of a sort.
    lock.Unlock();
    return Sorted(std::move(all));
  }

 private:
  using Changes = absl::InlinedVector<Change, 2>;

  static std::vector<ItemPtr> Sorted(std::vector<ItemPtr> items) {
    std::ranges::sort(items, {}, [](const ItemPtr& item) { return KeyOf(item); });
    return items;
  }

  std::vector<ItemPtr> All() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return {items_.begin(), items_.end()};
  }

  // A removal carries what the listeners were told, whatever the DELETED event had.
  void Set(const ObjectKey& key, const ObjectPtr& object, Changes& changes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto known = items_.find(key);
    const Item* held = known == items_.end() ? nullptr : known->get();
    ItemPtr after = object ? decode_(object, held) : nullptr;
    // Listeners may know an item by its address, so one that has not changed stays.
    if (held != nullptr && after ? held->SameState(*after) : held == after.get()) return;
    ItemPtr before = held == nullptr ? nullptr : std::move(items_.extract(known).value());
    if (after) items_.insert(after);
    if (before && after && before->uid() != after->uid()) {
      changes.push_back({.before = std::exchange(before, nullptr)});
    }
    changes.push_back({.before = std::move(before), .after = std::move(after)});
  }

  void Publish(std::span<const Change> changes, ChangeCause cause) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const Listener& listener : listeners_) listener.on_changes(changes, cause);
  }

  void PublishHealth(const HealthReport& health) const override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const Listener& listener : listeners_) {
      if (listener.on_health) listener.on_health(health);
    }
  }

  // It runs with the store locked.
  const Decoder decode_;
  std::vector<ItemPtr> listed_ ABSL_GUARDED_BY(mutex_);
  ObjectSet<ItemPtr> items_ ABSL_GUARDED_BY(mutex_);
  std::list<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
};

using Store = StoreOf<Object>;

// A store that follows `objects`, with its health, for as long as the result is held.
template <typename Item>
std::shared_ptr<StoreOf<Item>> Decoded(std::shared_ptr<Store> objects,
                                       typename StoreOf<Item>::Decoder decoder) {
  struct Following {
    Following(std::shared_ptr<Store> source, typename StoreOf<Item>::Decoder decode)
        : store(std::move(decode)),
          attachment(
              std::move(source),
              {.on_changes = [this](auto changes, auto cause) { store.Take(changes, cause); },
               .on_health =
                   [this](const HealthReport& health) {
                     if (health.synced()) return store.MarkSynced();
                     if (health.state == HealthReport::State::kStale) store.MarkSynced();
                     if (!health.last_error.ok()) store.MarkFailed(health.last_error, health.since);
                   }}) {}

    StoreOf<Item> store;
    Store::Attachment attachment;
  };
  const auto following = std::make_shared<Following>(std::move(objects), std::move(decoder));
  return {following, &following->store};
}

}  // namespace podreg::internal
