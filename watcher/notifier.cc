#include "podreg/watcher/notifier.h"

#include <optional>

#include "client/base/fork.h"
#include "client/base/guarded.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/base/worker.h"

namespace podreg {
namespace {

using internal::Condition;
using internal::Mutex;
using internal::MutexLock;

// The timing, shared with the triggers, which may outlive the notifier.
class Signals {
 public:
  explicit Signals(NotifierOptions options) : options_(std::move(options)) {}

  void Event() {
    const MutexLock lock(mutex_);
    // The first signal stands for everything up to the sync.
    if (!synced_ || window_end_ != kNoDeadline) return;
    window_end_ = After(options_.window, options_.clock->Now());
    changed_.NotifyAll();
  }

  void Synced() {
    const MutexLock lock(mutex_);
    synced_ = pending_ = true;
    changed_.NotifyAll();
  }

  // The first call wins.
  void End(const absl::Status& status) {
    const MutexLock lock(mutex_);
    if (end_) return;
    end_ = internal::Unshared(status);
    // A source that fails still owes a signal for the events that it had.
    pending_ = !status.ok() && (pending_ || window_end_ != kNoDeadline);
    changed_.NotifyAll();
  }

  void CloseWindowsUntilEnd() {
    MutexLock lock(mutex_);
    while (!end_) {
      if (options_.clock->Now() >= window_end_) {
        window_end_ = kNoDeadline;
        pending_ = true;
        changed_.NotifyAll();
      }
      changed_.Wait(lock, window_end_, *options_.clock);
    }
  }

  absl::Status Next(Deadline deadline) {
    MutexLock lock(mutex_);
    while (!pending_ && !end_ && changed_.Wait(lock, deadline)) {
    }
    if (std::exchange(pending_, false)) return absl::OkStatus();
    if (!end_) return absl::DeadlineExceededError("no signal");
    return end_->ok() ? absl::CancelledError("the notifier was killed") : internal::Unshared(*end_);
  }

  std::optional<absl::Status> WaitForEnd(Deadline deadline) {
    MutexLock lock(mutex_);
    while (!end_ && changed_.Wait(lock, deadline)) {
    }
    return end_ ? std::optional(internal::Unshared(*end_)) : std::nullopt;
  }

 private:
  const NotifierOptions options_;
  Mutex mutex_;
  Condition changed_;
  bool synced_ ABSL_GUARDED_BY(mutex_) = false;
  bool pending_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline window_end_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

struct Notifier::State {
  std::shared_ptr<Signals> signals;
  std::shared_ptr<Subscription> source;
  internal::Worker timer;
  internal::Worker monitor;
  internal::Origin origin;
};

absl::StatusOr<Notifier> Notifier::Start(
    const std::function<absl::StatusOr<Subscription>(Trigger)>& subscribe,
    const NotifierOptions& options) {
  if (!subscribe || !options.clock) return internal::Invalid("the source or the clock is empty");
  const auto signals = std::make_shared<Signals>(options);
  const auto source = std::make_shared<Subscription>();
  PODREG_ASSIGN_OR_RETURN(*source, subscribe(Trigger([signals] { signals->Event(); })));
  Notifier notifier(std::make_unique<State>());
  State& state = *notifier.state_;
  state.signals = signals;
  state.source = source;
  PODREG_RETURN_IF_ERROR(state.timer.Start([signals, source](const std::stop_token&) {
    signals->End(internal::Guarded("the clock", [&] {
      signals->CloseWindowsUntilEnd();
      return absl::OkStatus();
    }));
    source->Cancel();
  }));
  PODREG_RETURN_IF_ERROR(state.monitor.Start([signals, source](const std::stop_token&) {
    absl::Status status = source->WaitForSync();
    if (status.ok()) {
      signals->Synced();
      status = source->Wait();
    }
    signals->End(status);
    source->Stop();
  }));
  return notifier;
}

Notifier::Notifier(std::unique_ptr<State> state) : state_(std::move(state)) {}
Notifier::Notifier(Notifier&& other) noexcept = default;

Notifier& Notifier::operator=(Notifier&& other) noexcept {
  const Notifier replaced(std::exchange(state_, std::exchange(other.state_, nullptr)));
  return *this;
}

Notifier::~Notifier() {
  if (state_ && state_->origin.forked()) std::ignore = state_.release();
  Kill();
}

absl::Status Notifier::Next(Deadline deadline) const {
  return state_ ? state_->signals->Next(deadline) : absl::CancelledError("the notifier was moved");
}

void Notifier::Kill() const {
  if (!state_ || state_->origin.forked()) return;
  state_->signals->End(absl::OkStatus());
  state_->source->Cancel();
}

absl::Status Notifier::Wait(Deadline deadline) const {
  if (!state_) return absl::OkStatus();
  const std::optional<absl::Status> end = state_->signals->WaitForEnd(deadline);
  if (!end) return absl::DeadlineExceededError("the notifier is still running");
  state_->monitor.Stop();
  return *end;
}

}  // namespace podreg
