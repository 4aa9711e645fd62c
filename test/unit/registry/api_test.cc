// What a backend of a user's own gets, and what it cannot break.
#include "podreg/registry/follow.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

const Service kOrders{.name = "orders", .version = "1", .nodes = {{"n", "h:1"}}};

// A watcher that never waits.
class Scripted : public Watcher::Source {
 public:
  explicit Scripted(std::function<Result()> next) : next_(std::move(next)) {}
  absl::StatusOr<Result> Next(Deadline /*deadline*/) override { return next_(); }
  void Stop() override {}

 private:
  std::function<Result()> next_;
};

// A user's backend, with only the five operations. It can be made to fail.
class Minimal final : public Registry {
 public:
  absl::Status Register(const Service& service) override { return inner_->Register(service); }
  absl::Status Deregister(const Service& service) override {
    if (throws) throw std::runtime_error("no removal");
    return inner_->Deregister(service);
  }
  absl::StatusOr<Snapshot> GetService(std::string_view name) override {
    return inner_->GetService(name);
  }
  absl::StatusOr<std::vector<Service>> ListServices() override { return inner_->ListServices(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    if (throws) throw std::runtime_error("no watch");
    if (failures-- > 0) return absl::UnavailableError("not yet");
    if (source) return Watcher(source);
    return inner_->Watch(options);
  }

  std::atomic<int> failures = 0;
  std::atomic<bool> throws = false;
  std::shared_ptr<Watcher::Source> source;

 private:
  std::shared_ptr<Registry> inner_ = Must(OpenRegistry("memory"));
};

TEST_CASE("an empty handle acts as if it had ended") {
  CHECK(Fails(Watcher().Next(), Code::kCancelled));
  CHECK(ToString(Announcement().report().state) == "withdrawn");
  CHECK(Announcement().Withdraw().ok());
  CHECK(Snapshot().empty());
  CHECK(!Snapshot().IsCurrent());
}

TEST_CASE("a backend with five operations gets all the others") {
  Must(AddBackend("minimal", [](const RegistryOptions&) { return std::make_shared<Minimal>(); }));
  CHECK(Fails(AddBackend("memory", [](const RegistryOptions&) { return nullptr; }),
              Code::kAlreadyExists));
  CHECK(Fails(OpenRegistry("etcd"), Code::kInvalidArgument, "kubernetes, memory, minimal"));
  const auto registry = Must(OpenRegistry("minimal"));
  CHECK(registry->WaitForSync("orders").ok());
  CHECK(registry->WaitForSync("").ok());
  Recorder<std::string> seen;
  const Subscription subscription =
      Must(registry->Subscribe({}, [&](const Result& result) { seen.Add(Describe(result)); }));
  {
    const Announcement announcement = Must(registry->Announce(kOrders));
    CHECK(announcement.WaitUntilRegistered().ok());
    CHECK(Must(registry->Explain("orders")).at(0).live);
    CHECK(registry->Stats().nodes_per_service.at("orders") == 1);
    CHECK(registry->Health().synced());
    CHECK(announcement.Update({.name = "orders", .version = "1", .nodes = {{"n", "h:2"}}}).ok());
  }
  CHECK(seen.Next() == "create orders@1 n=h:1");
  CHECK(seen.Next() == "update orders@1 n=h:2");
  CHECK(seen.Next() == "delete orders@1 n=h:2");
}

TEST_CASE("a subscription has synced once all of its replay is in, even if changes never end") {
  constexpr int kReplay = 50;
  std::atomic<int> sent = 0;
  std::atomic<int> creates = 0;
  const auto registry = std::make_shared<Minimal>();
  registry->source = std::make_shared<Scripted>([&] {
    // The replay outlasts any burst.
    std::this_thread::sleep_for(1ms);
    return Result{.action = ++sent <= kReplay ? Action::kCreate : Action::kUpdate};
  });
  const Subscription subscription = Must(registry->Subscribe(
      {}, [&](const Result& result) { creates += result.action == Action::kCreate ? 1 : 0; }));
  CHECK(subscription.WaitForSync(Soon()).ok());
  CHECK(creates == kReplay);
}

TEST_CASE("a subscription that has been stopped is stale") {
  const auto registry = Must(OpenRegistry("memory"));
  const Subscription subscription = Must(registry->Subscribe({}, [](const Result&) {}));
  CHECK(subscription.health().synced());
  subscription.Stop();
  CHECK(subscription.health().state == HealthReport::State::kStale);
}

TEST_CASE("Follow retries the first sync, and then names what changed") {
  const auto registry = std::make_shared<Minimal>();
  registry->failures = 2;
  Recorder<std::set<std::string>> calls;
  const Subscription following =
      Must(Follow(registry, "", [&](const auto& names) { calls.Add(names); }));
  CHECK(calls.Next().empty());
  Must(registry->Register(kOrders));
  CHECK(calls.Next() == std::set<std::string>{"orders"});
}

TEST_CASE("Follow names a service whose changes never pause") {
  const auto registry = std::make_shared<Minimal>();
  registry->source = std::make_shared<Scripted>([] { return Result{Action::kUpdate, kOrders}; });
  std::atomic<int> calls = 0;
  const Subscription following = Must(Follow(registry, "", [&](const auto&) { ++calls; }));
  CHECK(Eventually([&] { return calls > 3; }));
}

TEST_CASE("Follow runs once for a name that no service can have, and ends") {
  std::atomic<int> calls = 0;
  const Subscription following =
      Must(Follow(Must(OpenRegistry("memory")), "s.", [&](const auto&) { ++calls; }));
  CHECK(Fails(following.Wait(Soon()), Code::kInvalidArgument, "no valid key"));
  CHECK(calls == 1);
  CHECK(following.WaitForSync().ok());
}

TEST_CASE("a backend that throws from Watch shows in the log and the health, and is tried again") {
  const LogCapture log;
  const auto registry = std::make_shared<Minimal>();
  registry->throws = true;
  const Subscription following = Must(Follow(registry, "", [](const auto&) {}));
  CHECK(Fails(following.WaitForSync(Soon()), Code::kInternal, "threw an exception: no watch"));
  CHECK(following.health().state == HealthReport::State::kStarting);
  CHECK(Fails(following.health().last_error, Code::kInternal, "no watch"));
  CHECK(log.Count("threw an exception: no watch") > 0);
  registry->throws = false;
  CHECK(Eventually([&] { return following.WaitForSync().ok() && following.health().synced(); }));
}

TEST_CASE("a watcher that throws ends its subscription, and nothing else") {
  struct Unstoppable : Scripted {
    using Scripted::Scripted;
    void Stop() override { throw std::runtime_error("no stop"); }
  };
  const LogCapture log;
  const auto registry = std::make_shared<Minimal>();
  registry->source = std::make_shared<Unstoppable>([]() -> Result { throw 42; });
  const Subscription broken = GENERATE(false, true)
                                  ? Must(Follow(registry, "", [](const auto&) {}))
                                  : Must(registry->Subscribe({}, [](const Result&) {}));
  CHECK(Fails(broken.Wait(Soon()), Code::kInternal, "threw an exception"));
  CHECK(Fails(broken.health().last_error, Code::kInternal, "threw an exception"));
  broken.Stop();
  CHECK(log.Count("no stop") == 1);

  registry->source = std::make_shared<Unstoppable>([] { return Result{Action::kUpdate, kOrders}; });
  const Subscription running = Must(registry->Subscribe({}, [](const Result&) {}));
  Must(running.WaitForSync(Soon()));
  running.Stop();
  CHECK(log.Count("no stop") == 3);
}

TEST_CASE("a withdrawal that throws does not unwind out of a destructor") {
  const LogCapture log;
  const auto registry = std::make_shared<Minimal>();
  std::optional announcement = Must(registry->Announce(kOrders));
  registry->throws = true;
  announcement.reset();
  CHECK(log.Count("threw an exception: no removal") == 1);
}

}  // namespace
}  // namespace podreg::test
