#include "watcher/cache/source_health.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {

HealthReport StoppedHealth() {
  return {.state = HealthReport::State::kStale, .last_error = absl::CancelledError("stopped")};
}

HealthReport Unshared(const HealthReport& health) {
  return {.state = health.state, .since = health.since, .last_error = Unshared(health.last_error)};
}

void MergeHealth(const HealthReport& part, HealthReport& whole) {
  if (part.state > whole.state) {
    whole = part;
  } else if (part.state == whole.state) {
    // Synced since the last part was; unwell since the first part was.
    whole.since =
        part.synced() ? std::max(part.since, whole.since) : std::min(part.since, whole.since);
    if (whole.last_error.ok()) whole.last_error = part.last_error;
  }
}

size_t SourceHealth::Add(HealthReport::State state) {
  const MutexLock lock(mutex_);
  sources_.push_back({.state = state});
  if (!sources_.back().synced()) sources_.back().since = std::chrono::system_clock::now();
  Merge();
  return sources_.size() - 1;
}

void SourceHealth::Set(size_t source, const HealthReport& health) {
  const MutexLock lock(mutex_);
  sources_.at(source) = Unshared(health);
  if (!health.synced() && !health.last_error.ok()) ++failures_;
  Merge();
}

void SourceHealth::MarkAllSynced() {
  const MutexLock lock(mutex_);
  sources_.assign(sources_.size(), {});
  Merge();
}

void SourceHealth::Merge() {
  whole_ = {};
  for (const HealthReport& part : sources_) MergeHealth(part, whole_);
  changed_.NotifyAll();
}

HealthReport SourceHealth::report() const {
  const MutexLock lock(mutex_);
  return Unshared(whole_);
}

absl::Status SourceHealth::WaitForSync(const CallOptions& call, uint64_t* failures) const {
  using State = HealthReport::State;
  const auto wake = WakeOnStop(call.stop, mutex_, changed_);
  const uint64_t seen = failures != nullptr ? *failures : 0;
  MutexLock lock(mutex_);
  while (whole_.state == State::kStarting && (whole_.last_error.ok() || failures_ == seen) &&
         !call.stop.stop_requested() && changed_.Wait(lock, call.deadline)) {
  }
  if (failures != nullptr) *failures = failures_;
  if (whole_.state != State::kStarting) return absl::OkStatus();
  if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (!whole_.last_error.ok()) return Unshared(whole_.last_error);
  return absl::DeadlineExceededError("timed out waiting for the first list");
}

}  // namespace podreg::internal
