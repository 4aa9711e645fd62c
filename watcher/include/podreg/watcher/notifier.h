// Turns any subscription into signals that say only "something changed, look again".
#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "podreg/client/clock.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

struct NotifierOptions {
  // Opens at the first event of a burst. Later events do not extend it.
  Duration window = std::chrono::seconds(1);
  std::shared_ptr<const Clock> clock = RealClock();
};

// One signal comes after the source's first sync, and then one at the end of each window. At most
// one is pending, and every event is followed by one. Thread-safe. It owns the subscription, and
// is killed when it is destroyed or assigned to. A moved-from one acts as if killed.
class [[nodiscard]] Notifier {
 public:
  // Fits wherever a callback is wanted, and ignores the arguments.
  class Trigger {
   public:
    explicit Trigger(std::function<void()> fire) : fire_(std::move(fire)) {}

    template <typename... Args>
    void operator()(const Args&... /*args*/) const {
      fire_();
    }

   private:
    std::function<void()> fire_;
  };

  // Calls `subscribe` once, before it returns:
  //   Notifier::Start([&](const auto& trigger) { return registry->Subscribe({}, trigger); })
  static absl::StatusOr<Notifier> Start(
      const std::function<absl::StatusOr<Subscription>(Trigger)>& subscribe,
      const NotifierOptions& options = {});

  Notifier(Notifier&& other) noexcept;
  Notifier& operator=(Notifier&& other) noexcept;
  ~Notifier();

  // Blocks until a signal is pending and takes it. Returns Cancelled once it is killed, or the
  // error that ended the source.
  absl::Status Next(Deadline deadline = kNoDeadline) const;

  // Returns at once. Idempotent and final.
  void Kill() const;

  // Blocks until it has stopped. Gives OK if it was killed; otherwise why the first sync failed or
  // the source ended.
  absl::Status Wait(Deadline deadline = kNoDeadline) const;

 private:
  struct State;
  explicit Notifier(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace podreg
