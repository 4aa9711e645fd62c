#include "podreg/registry/memory.h"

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

TEST_CASE_METHOD(Contract, "a consumer that has almost caught up with a replay gets every change") {
  for (int i = 0; i < 300; ++i) {
    Must(world->AddPod(Cat("p", i), "127.0.0.9")->Register(Orders({Cat("n", i)})));
  }
  Service changing = Orders({"changing"});
  const auto change = [&](size_t times) {
    for (size_t i = 0; i < times; ++i) {
      ++changing.nodes[0].address.back();
      Must(a->Register(changing));
    }
  };
  Must(a->Register(changing));
  const Watcher replay = Must(reader->Watch({.service = "orders", .replay = true}));
  const size_t early = GENERATE(0U, 2U);
  change(early);
  Fold fold;
  REQUIRE(fold.Drain(replay, 299) == 299);
  change(6);
  CHECK(fold.Drain(replay) == 2 + early + 6);
  CHECK(fold.lines() == Resolve(*reader, "orders"));
}

TEST_CASE_METHOD(Contract, "a consumer gets each of 128 changes, and the net of 129") {
  const size_t behind = GENERATE(128U, 129U);
  Service service = Orders({"n"});
  for (size_t i = 0; i < behind; ++i) {
    service.metadata["change"] = Cat(i);
    Must(a->Register(service));
  }
  CHECK(Fold().Drain(watch) == (behind == 128 ? 128 : 1));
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

}  // namespace podreg::test
