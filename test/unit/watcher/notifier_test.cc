#include "podreg/watcher/notifier.h"

#include <deque>

#include "client/base/mutex.h"
#include "client/base/status.h"
#include "test/support/testing.h"
#include "watcher/delivery/engine.h"

namespace podreg::test {
namespace {

// A source whose sync and end are in the test's hands. It heeds no stop until it is released.
class PlayedFeed final : public internal::Feed {
 public:
  // The first is the outcome of the sync, and an error after an OK ends the source.
  void Play(const absl::Status& outcome) {
    const internal::MutexLock lock(mutex_);
    outcomes_.push_back(internal::Unshared(outcome));
    changed_.NotifyAll();
  }
  void Release() { Play(absl::CancelledError("released")); }

  absl::Status Sync(const std::stop_token& /*stop*/) override { return Next(); }
  absl::StatusOr<Delivered> DeliverNext(bool wait, const std::stop_token& /*stop*/) override {
    if (wait) return Next();
    return Delivered::kNothing;
  }
  void Interrupt() override {}

 private:
  absl::Status Next() {
    internal::MutexLock lock(mutex_);
    while (outcomes_.empty()) changed_.Wait(lock);
    absl::Status next = internal::Unshared(outcomes_.front());
    if (!absl::IsCancelled(next)) outcomes_.pop_front();
    return next;
  }

  internal::Mutex mutex_;
  internal::Condition changed_;
  std::deque<absl::Status> outcomes_;
};

struct Notified {
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<PlayedFeed> source = std::make_shared<PlayedFeed>();
  std::function<void()> event;
  Notifier notifier = Must(Notifier::Start(
      [this](const Notifier::Trigger& trigger) {
        event = trigger;
        return internal::Deliver({.feed = source});
      },
      {.clock = clock}));

  Notified() = default;
  Notified(const Notified&) = delete;
  Notified& operator=(const Notified&) = delete;
  ~Notified() { source->Release(); }

  bool Signalled() const { return notifier.Next(Soon()).ok(); }
  bool Quiet() const { return absl::IsDeadlineExceeded(notifier.Next(After(20ms))); }
};

TEST_CASE_METHOD(Notified, "one signal follows the first sync, whatever came before it") {
  event();
  clock->Advance(1h);
  CHECK(Quiet());
  source->Play(absl::OkStatus());
  CHECK(Signalled());
  clock->Advance(1h);
  CHECK(Quiet());
}

TEST_CASE_METHOD(Notified, "a window opens at the first event, and later ones do not extend it") {
  source->Play(absl::OkStatus());
  REQUIRE(Signalled());
  clock->Advance(10s);
  event();
  clock->Advance(999ms);
  event();
  CHECK(Quiet());
  clock->Advance(1ms);
  CHECK(Signalled());
  clock->Advance(10s);
  CHECK(Quiet());
}

TEST_CASE_METHOD(Notified, "at most one signal is pending, and none is lost") {
  source->Play(absl::OkStatus());
  REQUIRE(Signalled());
  for (int burst = 0; burst < 3; ++burst) {
    clock->Advance(1s);
    // An event opens a window only once the last one has closed.
    REQUIRE(Eventually([&] {
      event();
      return clock->HasSleeper();
    }));
  }
  CHECK(Signalled());
  CHECK(Quiet());
  clock->Advance(1s);
  CHECK(Signalled());
}

TEST_CASE_METHOD(Notified, "Kill returns while the source is still busy, and Wait gives OK") {
  source->Play(absl::OkStatus());
  CHECK(Fails(notifier.Wait(After(1ms)), Code::kDeadlineExceeded));
  notifier.Kill();
  notifier.Kill();
  CHECK(Fails(notifier.Next(), Code::kCancelled));
  source->Release();
  CHECK(notifier.Wait().ok());
}

TEST_CASE_METHOD(Notified, "a source's failure is the final status") {
  if (GENERATE(false, true)) {
    source->Play(absl::PermissionDeniedError("no"));
  } else {
    source->Play(absl::OkStatus());
    REQUIRE(Signalled());
    event();
    source->Play(absl::PermissionDeniedError("no"));
    CHECK(Signalled());
  }
  CHECK(Fails(notifier.Next(Soon()), Code::kPermissionDenied));
  source->Release();
  notifier.Kill();
  CHECK(Fails(notifier.Wait(), Code::kPermissionDenied));
}

TEST_CASE("a notifier works on a registry, and a replay is part of the first signal") {
  const auto registry = Must(OpenRegistry("memory"));
  const auto clock = std::make_shared<ManualClock>();
  Must(registry->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  const Notifier notifier = Must(Notifier::Start(
      [&](const auto& trigger) { return registry->Subscribe({.replay = true}, trigger); },
      {.window = 5s, .clock = clock}));
  CHECK(notifier.Next(Soon()).ok());
  CHECK_FALSE(clock->HasSleeper());
  Must(registry->Deregister({.name = "s"}));
  CHECK(clock->AwaitSleeper() == 5s);
  clock->Advance(5s);
  CHECK(notifier.Next(Soon()).ok());
}

}  // namespace
}  // namespace podreg::test
