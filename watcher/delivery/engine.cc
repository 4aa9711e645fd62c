#include "watcher/delivery/engine.h"

#include "client/base/fork.h"
#include "client/base/worker.h"
#include "watcher/delivery/progress.h"

namespace podreg {
namespace internal {
namespace {

using Delivered = Feed::Delivered;

constexpr std::string_view kSource = "a subscription's source";
// Changes that never pause must not put off the end of a burst for ever.
constexpr Duration kLongestBurst(10);

absl::Status Run(const Delivery& delivery, Progress& progress, const std::stop_token& stop) {
  Feed& feed = *delivery.feed;
  while (true) {
    const absl::Status synced = Guarded(kSource, [&] { return feed.Sync(stop); });
    if (stop.stop_requested()) return absl::OkStatus();
    progress.SetSyncError(synced);
    if (synced.ok()) break;
  }
  const std::stop_callback interrupt(stop, [&] { Guarded(kSource, [&] { feed.Interrupt(); }); });

  // The first burst is the replay.
  bool in_burst = true;
  Deadline burst_ends_by = After(kLongestBurst);
  while (true) {
    const absl::StatusOr<Delivered> delivered =
        Guarded(kSource, [&] { return feed.DeliverNext(!in_burst, stop); });
    if (stop.stop_requested()) return absl::OkStatus();
    PODREG_RETURN_IF_ERROR(delivered.status());
    if (!in_burst) {
      if (*delivered == Delivered::kNothing || !delivery.on_burst_end) continue;
      in_burst = true;
      burst_ends_by = After(kLongestBurst);
    }
    const bool overdue =
        *delivered == Delivered::kWhole && std::chrono::steady_clock::now() >= burst_ends_by;
    if (*delivered != Delivered::kNothing && !overdue) continue;
    in_burst = false;
    CallUser(delivery.on_burst_end);
    progress.Synced();
  }
}

}  // namespace

class SubscriptionState {
 public:
  // The worker may outlive the handle.
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  std::function<HealthReport()> health;
  Worker worker;
  Origin origin;
};

absl::StatusOr<Subscription> Deliver(Delivery delivery) {
  auto state = std::make_unique<SubscriptionState>();
  state->health = std::exchange(delivery.health, nullptr);
  PODREG_RETURN_IF_ERROR(state->worker.Start(
      [delivery = std::move(delivery), progress = state->progress](const std::stop_token& stop) {
        progress->End(Run(delivery, *progress, stop));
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
