#include "client/base/fork.h"
#include "client/base/guarded.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "watcher/cache/health_parts.h"
#include "watcher/delivery/progress.h"

namespace podreg {
namespace internal {

class SubscriptionState {
 public:
  std::shared_ptr<Progress> progress;
  std::function<HealthReport()> health;
  Worker worker;
  Origin origin;
};

void Progress::Synced() {
  const MutexLock lock(mutex_);
  if (!std::exchange(synced_, true)) changed_.NotifyAll();
}

void Progress::SetSyncError(const absl::Status& error) {
  const MutexLock lock(mutex_);
  sync_error_ = Unshared(error);
  changed_.NotifyAll();
}

void Progress::End(const absl::Status& status) {
  const MutexLock lock(mutex_);
  if (!end_) end_ = Unshared(status);
  changed_.NotifyAll();
}

HealthReport Progress::Health(const std::function<HealthReport()>& source) {
  MutexLock lock(mutex_);
  if (end_) {
    HealthReport stopped = StoppedHealth();
    if (!end_->ok()) stopped.last_error = Unshared(*end_);
    return stopped;
  }
  const absl::Status sync_error = Unshared(sync_error_);
  lock.Unlock();
  const auto health = Guarded("a subscription's source",
                              [&]() -> absl::StatusOr<HealthReport> { return source(); });
  if (!health.ok()) return {.state = HealthReport::State::kStale, .last_error = health.status()};
  if (sync_error.ok() || !health->synced()) return *health;
  // A backend of a user's own may fail to sync, and call itself synced all the same.
  return {.state = HealthReport::State::kStarting, .since = started_, .last_error = sync_error};
}

absl::Status Progress::WaitForSync(Deadline deadline) {
  MutexLock lock(mutex_);
  while (!synced_ && !end_ && sync_error_.ok() && changed_.Wait(lock, deadline)) {
  }
  if (synced_) return absl::OkStatus();
  if (end_) return end_->ok() ? absl::CancelledError("stopped") : Unshared(*end_);
  if (!sync_error_.ok()) return Unshared(sync_error_);
  return absl::DeadlineExceededError("timed out waiting for the first sync");
}

absl::Status Progress::WaitForEnd(Deadline deadline) {
  MutexLock lock(mutex_);
  while (!end_ && changed_.Wait(lock, deadline)) {
  }
  return end_ ? Unshared(*end_) : absl::DeadlineExceededError("it is still running");
}

absl::StatusOr<Subscription> StartSubscription(SubscriptionParts parts) {
  auto state = std::make_unique<SubscriptionState>();
  state->progress = parts.progress;
  state->health = std::move(parts.health);
  PODREG_RETURN_IF_ERROR(state->worker.Start(
      [body = std::move(parts.body), progress = parts.progress](const std::stop_token& stop) {
        progress->End(body(stop, *progress));
      }));
  return Subscription(std::move(state));
}

}  // namespace internal

Subscription::Subscription() = default;
Subscription::Subscription(std::unique_ptr<internal::SubscriptionState> state)
    : state_(std::move(state)) {}
Subscription::Subscription(Subscription&& other) noexcept = default;

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this != &other) {
    // Before the move: a callback that is still running may be using this handle.
    Stop();
    const Subscription replaced(std::exchange(state_, std::move(other.state_)));
  }
  return *this;
}

Subscription::~Subscription() {
  if (state_ && state_->origin.forked()) std::ignore = state_.release();
  Stop();
}

absl::Status Subscription::WaitForSync(Deadline deadline) const {
  return state_ ? state_->progress->WaitForSync(deadline) : absl::CancelledError("stopped");
}

absl::Status Subscription::Wait(Deadline deadline) const {
  return state_ ? state_->progress->WaitForEnd(deadline) : absl::OkStatus();
}

HealthReport Subscription::health() const {
  return state_ ? state_->progress->Health(state_->health) : internal::StoppedHealth();
}

void Subscription::Cancel() const {
  if (!state_ || state_->origin.forked()) return;
  state_->progress->End(absl::OkStatus());
  state_->worker.Cancel();
}

void Subscription::Stop() const {
  Cancel();
  if (state_ && !state_->origin.forked()) state_->worker.Stop();
}

}  // namespace podreg
