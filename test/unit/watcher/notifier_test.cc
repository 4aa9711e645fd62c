#include "podreg/watcher/notifier.h"

#include <future>

#include "test/support/testing.h"
#include "watcher/delivery/progress.h"

namespace podreg::test {
namespace {

// A source whose sync, events and end are all in the test's hands.
struct Notified {
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<internal::Progress> source = std::make_shared<internal::Progress>();
  std::promise<void> source_may_exit;
  std::function<void()> event;
  Notifier notifier = Must(Notifier::Start(
      [this](const Notifier::Trigger& trigger) {
        event = trigger;
        return internal::StartSubscription(
            {.body =
                 [exit = source_may_exit.get_future().share()](const auto&, auto&) {
                   exit.wait();
                   return absl::OkStatus();
                 },
             .progress = source});
      },
      {.clock = clock}));

  Notified() = default;
  Notified(const Notified&) = delete;
  Notified& operator=(const Notified&) = delete;
  ~Notified() { source_may_exit = {}; }

  bool Signalled() const { return notifier.Next(Soon()).ok(); }
  bool Quiet() const { return absl::IsDeadlineExceeded(notifier.Next(After(20ms))); }
};

TEST_CASE_METHOD(Notified, "one signal follows the first sync, whatever came before it") {
  event();
  clock->Advance(1h);
  CHECK(Quiet());
  source->Synced();
  CHECK(Signalled());
  clock->Advance(1h);
  CHECK(Quiet());
}

TEST_CASE_METHOD(Notified, "a window opens at the first event, and later ones do not extend it") {
  source->Synced();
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
  source->Synced();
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
  source->Synced();
  CHECK(Fails(notifier.Wait(After(1ms)), Code::kDeadlineExceeded));
  notifier.Kill();
  notifier.Kill();
  CHECK(Fails(notifier.Next(), Code::kCancelled));
  source_may_exit = {};
  CHECK(notifier.Wait().ok());
}

TEST_CASE_METHOD(Notified, "a source's failure is the final status") {
  if (GENERATE(false, true)) {
    source->SetSyncError(absl::PermissionDeniedError("no"));
  } else {
    source->Synced();
    REQUIRE(Signalled());
    event();
    source->End(absl::PermissionDeniedError("no"));
    CHECK(Signalled());
  }
  CHECK(Fails(notifier.Next(Soon()), Code::kPermissionDenied));
  source_may_exit = {};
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
