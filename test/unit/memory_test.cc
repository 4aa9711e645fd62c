#include "podreg/registry/memory.h"

#include "podreg/registry/follow.h"
#include "registry/api/result_feed.h"
#include "test/support/contract.h"
#include "watcher/delivery/backlog.h"

namespace podreg::test {
namespace {

class MemoryWorld final : public World {
 public:
  std::string space() const override { return "default"; }
  std::shared_ptr<Registry> AddPod(const std::string& name, const std::string& ip) override {
    return Must(cluster_.AddPod(name, ip));
  }
  void SetReady(const std::string& name, bool ready) override {
    Must(cluster_.SetReady(name, ready));
  }
  void RemovePod(const std::string& name) override { Must(cluster_.RemovePod(name)); }

 private:
  MemoryCluster cluster_;
};

// A user's backend, with only the five operations. Its first watches fail.
class Minimal final : public Registry {
 public:
  absl::Status Register(const Service& service) override { return inner_->Register(service); }
  absl::Status Deregister(const Service& service) override { return inner_->Deregister(service); }
  absl::StatusOr<Snapshot> GetService(std::string_view name) override {
    return inner_->GetService(name);
  }
  absl::StatusOr<std::vector<Service>> ListServices() override { return inner_->ListServices(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    if (failures-- > 0) return absl::UnavailableError("not yet");
    return inner_->Watch(options);
  }

  std::atomic<int> failures = 0;

 private:
  std::shared_ptr<Registry> inner_ = Must(OpenRegistry("memory"));
};

}  // namespace

std::unique_ptr<World> MakeWorld() { return std::make_unique<MemoryWorld>(); }

TEST_CASE_METHOD(Contract, "a slow consumer's backlog merges into the difference") {
  Must(a->Register(Orders({"stays", "goes"})));
  CHECK(NextLine(watch) == "create orders@1 goes=h:1 stays=h:1");
  for (size_t i = 0; i < 10 * internal::kExactBacklog; ++i)
    Must(a->Register(Orders({Cat("n", i)})));
  Must(a->Register(Orders({"stays", "comes"})));
  CHECK(NextLine(watch) == "create orders@1 comes=h:1");
  CHECK(NextLine(watch) == "delete orders@1 goes=h:1");
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "a subscriber's result keeps nothing of the one before") {
  Recorder<Result> results;
  const Subscription subscription =
      Must(reader->Subscribe({.service = "orders"}, [&](const Result& one) { results.Add(one); }));
  const Metadata three{{"a", "1"}, {"b", "2"}, {"c", "3"}};
  const std::vector<Service> history{
      {"orders", "1", three, {{.name = "Get"}}, {{"m", "h:1", three}, {"n", "h:2"}}},
      {"orders", "1", {{"a", "9"}, {"c", "3"}}, {{.name = "Put"}}, {{"m", "h:3", {{"a", "1"}}}}},
      {"orders", "2", {}, {}, {{"k", "h:1", {{"0", ""}, {"a", "1"}}}}}};
  for (const Service& service : history) Must(a->Register(service));
  // A watcher builds each of its results anew.
  for (int i = 0; i < 5; ++i) CHECK(results.Next() == Must(watch.Next(Soon())));
}

TEST_CASE_METHOD(Contract, "two callbacks that stop each other do not deadlock") {
  std::array<Subscription, 2> pair;
  std::atomic<int> entered = 0;
  std::atomic<int> left = 0;
  for (size_t i = 0; i < 2; ++i) {
    pair[i] = Must(reader->Subscribe({}, [&, i](const Result&) {
      ++entered;
      Eventually([&] { return entered == 2; });
      pair[1 - i].Stop();
      ++left;
    }));
  }
  Must(a->Register(Orders({"n"})));
  CHECK(Eventually([&] { return left == 2; }));
}

TEST_CASE_METHOD(Contract, "a callback may destroy its subscription, or throw") {
  LogCapture log;
  const auto owned = std::make_shared<Subscription>();
  const auto destroyed = std::make_shared<std::atomic<bool>>(false);
  *owned = Must(reader->Subscribe({}, [owned, destroyed](const Result&) {
    *owned = Subscription();
    *destroyed = true;
  }));
  const Subscription thrower =
      Must(reader->Subscribe({}, [](const Result&) { throw std::runtime_error("oops"); }));
  Must(a->Register(Orders({"n"})));
  Must(b->Register(Orders({"m"})));
  CHECK(Eventually([&] { return *destroyed && owned.use_count() == 1; }));
  CHECK(Eventually([&] { return log.Count("threw an exception: oops") == 2; }));
}

TEST_CASE("pods in memory have distinct IPs unless they are given one") {
  const MemoryCluster cluster;
  const Service service{.name = "s", .nodes = {{.address = ":1"}}};
  const auto registry = Must(cluster.AddPod("a"));
  Must(registry->Register(service));
  Must(Must(cluster.AddPod("b", "127.0.0.2"))->Register(service));
  Must(Must(cluster.AddPod("c"))->Register(service));
  CHECK(Resolve(*registry, "s") == Lines{"s@ a.default:1=127.0.0.1:1", "s@ b.default:1=127.0.0.2:1",
                                         "s@ c.default:1=127.0.0.3:1"});
}

TEST_CASE("an empty handle acts as if it had ended") {
  CHECK(Fails(Watcher().Next(), Code::kCancelled));
  CHECK(ToString(Announcement().report().state) == "withdrawn");
  CHECK(Announcement().Withdraw().ok());
  CHECK((Snapshot().empty() && !Snapshot().IsCurrent()));
}

TEST_CASE("a backend with five operations gets all the others") {
  Must(AddBackend("minimal", [](const RegistryOptions&) { return std::make_shared<Minimal>(); }));
  CHECK(Fails(AddBackend("memory", [](const RegistryOptions&) { return nullptr; }),
              Code::kAlreadyExists));
  CHECK(Fails(OpenRegistry("etcd"), Code::kInvalidArgument, "kubernetes, memory, minimal"));
  const auto registry = Must(OpenRegistry("minimal"));
  CHECK((registry->WaitForSync("orders").ok() && registry->WaitForSync("").ok()));
  Recorder<std::string> seen;
  const Subscription subscription =
      Must(registry->Subscribe({}, [&](const Result& result) { seen.Add(Describe(result)); }));
  {
    const Announcement announcement = Must(registry->Announce(Contract::Orders({"n"})));
    CHECK(announcement.WaitUntilRegistered().ok());
    CHECK(Must(registry->Explain("orders")).at(0).live);
    CHECK(registry->Stats().nodes_per_service.at("orders") == 1);
    CHECK(registry->Health().synced());
  }
  CHECK(seen.Next() == "create orders@1 n=h:1");
  CHECK(seen.Next() == "delete orders@1 n=h:1");
}

TEST_CASE("a subscription has synced once all of its replay is in, even if changes never end") {
  constexpr int kReplay = 25'000;
  struct Endless final : internal::ResultFeed {
    absl::StatusOr<const Result*> Borrow(Deadline /*deadline*/) override {
      result.action = ++count <= kReplay ? Action::kCreate : Action::kUpdate;
      return &result;
    }
    void Stop() override {}
    int count = 0;
    Result result;
  } feed;
  std::stop_source stop;
  Must(internal::Pump(feed, stop.get_token(), {}, [&] { return stop.request_stop(); }));
  CHECK(feed.count > kReplay);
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
  Must(registry->Register(Contract::Orders({"n"})));
  CHECK(calls.Next() == std::set<std::string>{"orders"});
}

}  // namespace podreg::test
