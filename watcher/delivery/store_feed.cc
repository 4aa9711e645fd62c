#include "watcher/delivery/store_feed.h"

#include <algorithm>
#include <list>

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "watcher/cache/source_health.h"
#include "watcher/delivery/backlog.h"
#include "watcher/delivery/engine.h"

namespace podreg::internal {
namespace {

struct SourcedChange : ObjectChange {
  size_t source;

  std::string Key() const {
    const Object& subject = *object();
    return Cat(source, "/", subject.namespace_name(), "/", subject.name(), "/", subject.uid());
  }
  bool IsEmpty() const { return before && after ? before->SameState(*after) : !before && !after; }
  // Removals first, so that a name is free before its next holder is added.
  static void Order(std::vector<SourcedChange>& batch) {
    std::ranges::stable_partition(batch, [](const SourcedChange& change) { return !change.after; });
  }
};

class StoreFeed final : public Feed {
 public:
  explicit StoreFeed(StoreFeedOptions options)
      : options_(std::move(options)),
        failures_seen_(options_.sources.size()),
        next_resync_(NextResync()) {
    for (size_t source = 0; source < options_.sources.size(); ++source) {
      const auto enqueue = [this, source](auto changes, ChangeCause) { Enqueue(source, changes); };
      attachments_.emplace_back(options_.sources[source], Store::Listener{.on_changes = enqueue});
    }
  }

  absl::Status Sync(const std::stop_token& stop) override {
    for (size_t source = 0; source < options_.sources.size(); ++source) {
      PODREG_RETURN_IF_ERROR(
          options_.sources[source]->health().WaitForSync({.stop = stop}, &failures_seen_[source]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Delivered> DeliverNext(bool wait, const std::stop_token& stop) override {
    std::vector<SourcedChange> batch = TakeAll(wait ? next_resync_ : Deadline::min());
    if (wait && options_.clock->Now() >= next_resync_) AppendResync(batch);
    for (const SourcedChange& change : batch) {
      if (!stop.stop_requested()) CallUser(options_.on_change, change.source, change);
    }
    return batch.empty() ? Delivered::kNothing : Delivered::kWhole;
  }

  void Interrupt() override {
    const MutexLock lock(mutex_);
    interrupted_ = true;
    changed_.NotifyAll();
  }

 private:
  Deadline NextResync() const {
    if (options_.resync_period <= Duration::zero()) return kNoDeadline;
    return After(options_.resync_period, options_.clock->Now());
  }

  bool Wanted(const Object& object) const { return !options_.filter || options_.filter(object); }

  void Enqueue(size_t source, std::span<const ObjectChange> changes) {
    std::vector<SourcedChange> batch;
    for (const ObjectChange& change : changes) {
      if (Wanted(*change.object())) batch.push_back({change, source});
    }
    if (batch.empty()) return;
    MutexLock lock(mutex_);
    backlog_.Push(batch);
    lock.Unlock();
    changed_.NotifyAll();
  }

  std::vector<SourcedChange> TakeAll(Deadline until) {
    MutexLock lock(mutex_);
    while (!interrupted_ && backlog_.empty() && changed_.Wait(lock, until, *options_.clock)) {
    }
    return backlog_.PopAll();
  }

  void AppendResync(std::vector<SourcedChange>& batch) {
    next_resync_ = NextResync();
    for (size_t source = 0; source < options_.sources.size(); ++source) {
      options_.sources[source]->Inspect([&](const std::vector<ObjectPtr>& objects) {
        // The backlog goes first, so that a handler is never reminded of what it has not been told.
        std::ranges::move(TakeAll(Deadline::min()), std::back_inserter(batch));
        for (const ObjectPtr& object : objects) {
          if (Wanted(*object)) batch.push_back({{.before = object, .after = object}, source});
        }
      });
    }
  }

  const StoreFeedOptions options_;
  std::vector<uint64_t> failures_seen_;
  Deadline next_resync_;
  Mutex mutex_;
  Condition changed_;
  Backlog<SourcedChange> backlog_ ABSL_GUARDED_BY(mutex_);
  bool interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  // Last, so that the listeners are detached before what they use is destroyed.
  std::list<Store::Attachment> attachments_;
};

}  // namespace

absl::StatusOr<Subscription> SubscribeToStores(StoreFeedOptions options) {
  Delivery delivery{.on_burst_end = std::exchange(options.on_burst_end, nullptr)};
  delivery.health = [sources = std::vector<std::weak_ptr<Store>>(options.sources.begin(),
                                                                 options.sources.end())] {
    HealthReport whole;
    for (const std::weak_ptr<Store>& source : sources) {
      const std::shared_ptr<Store> store = source.lock();
      MergeHealth(store ? store->health().report() : StoppedHealth(), whole);
    }
    return whole;
  };
  delivery.feed = std::make_shared<StoreFeed>(std::move(options));
  return Deliver(std::move(delivery));
}

}  // namespace podreg::internal
