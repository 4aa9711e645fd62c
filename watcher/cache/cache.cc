#include "watcher/cache/cache.h"

#include "client/base/status.h"
#include "watcher/cache/health_parts.h"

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
  if (health_.synced()) return;
  health_.state = State::kSynced;
  health_.since = std::chrono::system_clock::now();
  PublishHealth();
  health_changed_.NotifyAll();
}

void Cache::MarkFailed(const absl::Status& error, std::chrono::system_clock::time_point since) {
  const MutexLock lock(mutex_);
  if (health_.synced()) {
    health_.state = State::kStale;
    health_.since = since;
  }
  ++failures_;
  health_.last_error = Unshared(error);
  PublishHealth();
  health_changed_.NotifyAll();
}

HealthReport Cache::health() const {
  const MutexLock lock(mutex_);
  return Unshared(health_);
}

absl::Status Cache::WaitForSync(const CallOptions& call) const {
  uint64_t failures = 0;
  return WaitForSync(call, failures);
}

absl::Status Cache::WaitForSync(const CallOptions& call, uint64_t& failures) const {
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

}  // namespace podreg::internal
