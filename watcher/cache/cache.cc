#include "watcher/cache/cache.h"

namespace podreg::internal {

using State = HealthReport::State;

void Cache::Replace(std::vector<ObjectPtr> objects) {
  BeginList();
  for (ObjectPtr& object : objects) AddToList(std::move(object));
  EndList();
}

void Cache::MarkSynced() {
  const MutexLock lock(mutex_);
  MarkSyncedLocked();
}

void Cache::MarkSyncedLocked() {
  HealthReport next = health_.report();
  if (std::exchange(next.state, State::kSynced) == State::kSynced) return;
  next.since = std::chrono::system_clock::now();
  PublishHealth(next);
  health_.Set(source_, next);
}

void Cache::MarkFailed(const absl::Status& error, std::chrono::system_clock::time_point since) {
  const MutexLock lock(mutex_);
  HealthReport next = health_.report();
  if (next.synced()) next = {.state = State::kStale, .since = since};
  next.last_error = error;
  PublishHealth(next);
  health_.Set(source_, next);
}

}  // namespace podreg::internal
