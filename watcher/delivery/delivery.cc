#include "watcher/delivery/delivery.h"

#include <algorithm>
#include <list>

#include "client/base/status.h"
#include "client/base/wait.h"
#include "watcher/cache/health_parts.h"
#include "watcher/delivery/backlog.h"
#include "watcher/delivery/subscription_state.h"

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

class Delivery {
 public:
  Delivery(DeliveryPlan plan, std::shared_ptr<Progress> progress)
      : plan_(std::move(plan)),
        progress_(std::move(progress)),
        synced_(plan_.sources.size(), false),
        next_resync_(NextResync()) {
    for (size_t source = 0; source < plan_.sources.size(); ++source) {
      attachments_.emplace_back(
          plan_.sources[source],
          StoreListener{
              .on_changes = [this, source](auto changes, ChangeCause) { Enqueue(source, changes); },
              .on_health = [this, source](const HealthReport& health) { Note(source, health); }});
    }
  }

  void Run(const std::stop_token& stop) {
    const auto wake = WakeOnStop(stop, mutex_, changed_);
    bool announced = false;
    while (!stop.stop_requested()) {
      if (plan_.clock->Now() >= next_resync_) Resync(stop);
      std::unique_lock lock(mutex_);
      const bool synced = std::ranges::count(synced_, false) == 0;
      if (backlog_.empty() && synced == announced) {
        if (!stop.stop_requested()) plan_.clock->WaitUntil(changed_, lock, next_resync_);
        continue;
      }
      const std::vector<SourcedChange> batch = backlog_.PopAll();
      lock.unlock();
      Dispatch(batch, stop);
      if (synced && !stop.stop_requested()) {
        CallUser(plan_.on_batch_end);
        progress_->Synced();
        announced = true;
      }
    }
  }

 private:
  Deadline NextResync() const {
    if (plan_.resync_period <= Duration::zero()) return kNoDeadline;
    return After(plan_.resync_period, plan_.clock->Now());
  }

  bool Wanted(const Object& object) const { return !plan_.filter || plan_.filter(object); }

  void Enqueue(size_t source, std::span<const ObjectChange> changes) {
    std::vector<SourcedChange> batch;
    for (const ObjectChange& change : changes) {
      if (Wanted(*change.object())) batch.push_back({change, source});
    }
    if (batch.empty()) return;
    {
      const std::lock_guard lock(mutex_);
      backlog_.Push(batch);
    }
    changed_.notify_one();
  }

  void Note(size_t source, const HealthReport& health) {
    const bool synced = health.state != HealthReport::State::kStarting;
    progress_->SetSyncError(synced ? absl::OkStatus() : health.last_error);
    const std::lock_guard lock(mutex_);
    synced_[source] = synced;
    changed_.notify_one();
  }

  void Resync(const std::stop_token& stop) {
    next_resync_ = NextResync();
    for (size_t source = 0; source < plan_.sources.size(); ++source) {
      std::vector<SourcedChange> batch;
      // The backlog goes first, so that a handler is never reminded of what it has not been told.
      plan_.sources[source]->Inspect([&](const std::vector<ObjectPtr>& objects) {
        const std::lock_guard lock(mutex_);
        batch = backlog_.PopAll();
        for (const ObjectPtr& object : objects) {
          if (Wanted(*object)) batch.push_back({{.before = object, .after = object}, source});
        }
      });
      Dispatch(batch, stop);
      if (!batch.empty() && !stop.stop_requested()) CallUser(plan_.on_batch_end);
    }
  }

  void Dispatch(const std::vector<SourcedChange>& batch, const std::stop_token& stop) const {
    for (const SourcedChange& change : batch) {
      if (stop.stop_requested()) return;
      CallUser(plan_.on_change, change.source, change);
    }
  }

  const DeliveryPlan plan_;
  const std::shared_ptr<Progress> progress_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Backlog<SourcedChange> backlog_;
  std::vector<bool> synced_;

  Deadline next_resync_;
  // Last, so that the listeners are detached before what they use is destroyed.
  std::list<Store::Attachment> attachments_;
};

}  // namespace

absl::StatusOr<Subscription> Deliver(DeliveryPlan plan) {
  SubscriptionParts parts;
  parts.health = [sources =
                      std::vector<std::weak_ptr<Store>>(plan.sources.begin(), plan.sources.end())] {
    HealthReport whole;
    for (const std::weak_ptr<Store>& source : sources) {
      const std::shared_ptr<Store> store = source.lock();
      MergeHealth(store ? store->health() : StoppedHealth(), whole);
    }
    return whole;
  };
  parts.body = [delivery = std::make_shared<Delivery>(std::move(plan), parts.progress)](
                   const std::stop_token& stop, Progress& /*progress*/) {
    delivery->Run(stop);
    return absl::OkStatus();
  };
  return StartSubscription(std::move(parts));
}

}  // namespace podreg::internal
