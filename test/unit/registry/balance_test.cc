#include <future>

#include "podreg/registry/selector.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using Counts = std::map<std::string, int>;

struct Selecting {
  std::shared_ptr<Registry> registry = Must(OpenRegistry("memory"));
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();

  void Serve(const std::map<std::string, Metadata>& nodes) const {
    Service service{.name = "s",
                    .version = "1",
                    .metadata = {{"tier", "gold"}},
                    .endpoints = {{.name = "Get"}}};
    for (const auto& [id, metadata] : nodes) service.nodes.push_back({id, "h:1", metadata});
    Must(registry->Register(service));
  }

  Selector Make(SelectorOptions options) const {
    options.clock = clock;
    return Must(Selector::Create(registry, "s", options));
  }

  static Counts Count(const Selector& selector, int picks) {
    Counts counts;
    for (int i = 0; i < picks; ++i) ++counts[Must(selector.Pick()).node().id];
    return counts;
  }

  static Choice PickNode(const Selector& selector, const std::string& id) {
    for (int i = 0; i < 100; ++i) {
      if (Choice choice = Must(selector.Pick()); choice.node().id == id) return choice;
    }
    throw std::runtime_error(id + " is never picked");
  }
};

// Every bound below is more than seven standard deviations wide.
bool Near(int count, int expected) { return std::abs(count - expected) < 800; }

TEST_CASE_METHOD(Selecting, "round robin and random spread calls evenly") {
  Serve({{"a", {}}, {"b", {}}, {"c", {}}});
  CHECK(Count(Make({}), 300) == Counts{{"a", 100}, {"b", 100}, {"c", 100}});
  const Counts counts =
      Count(Make({.strategy = GENERATE(Strategy::kRandom, Strategy::kLeastInFlight)}), 30000);
  REQUIRE(counts.size() == 3);
  for (const auto& [id, count] : counts) CHECK(Near(count, 10000));
}

TEST_CASE_METHOD(Selecting,
                 "weights set the shares, and a nonsense one is reported and counts as 1") {
  const LogCapture log;
  const std::string nonsense = GENERATE("heavy", "-1", "nan", "inf", "1e9", "");
  Serve({{"a", {{"weight", "3.5"}}},
         {"b", {{"weight", "0.5"}}},
         {"c", {{"weight", nonsense}}},
         {"d", {}},
         {"off", {{"weight", "0"}}}});
  Counts counts = Count(Make({.strategy = Strategy::kWeighted}), 30000);
  CHECK(counts.size() == 4);
  CHECK(Near(counts["a"], 17500));
  CHECK(Near(counts["b"], 2500));
  CHECK(Near(counts["c"], 5000));
  CHECK(Near(counts["d"], 5000));
  CHECK(log.Count("node \"c\" has the weight") == 1);
}

TEST_CASE_METHOD(Selecting, "least in flight avoids the busy node until its calls end") {
  Serve({{"a", {}}, {"b", {}}});
  const Selector selector = Make({.strategy = Strategy::kLeastInFlight});
  std::optional busy = PickNode(selector, "a");
  CHECK(Count(selector, 100) == Counts{{"b", 100}});
  Serve({{"a", {{"changed", "yes"}}}, {"b", {}}});
  CHECK(Must(selector.NewPicker().Pick()).node().id == "b");
  busy.reset();
  CHECK(Count(selector, 100).size() == 2);
}

TEST_CASE_METHOD(Selecting, "removing one of N nodes moves its 1/N of the keys and no other") {
  std::map<std::string, Metadata> nodes;
  for (int i = 0; i < 10; ++i) nodes[Cat("n", i)];
  Serve(nodes);
  const Selector selector = Make({.strategy = Strategy::kConsistentHash});
  Lines before;
  Counts counts;
  for (int key = 0; key < 20000; ++key)
    ++counts[before.emplace_back(Must(selector.Pick(Cat(key))).node().id)];
  for (const auto& [id, count] : counts) CHECK(std::abs(count - 2000) < 200);
  nodes.erase("n3");
  Serve(nodes);
  const Selector other_client = Make({.strategy = Strategy::kConsistentHash});
  int moved = 0;
  for (size_t key = 0; key < before.size(); ++key) {
    moved += Must(other_client.Pick(Cat(key))).node().id != before[key] ? 1 : 0;
  }
  CHECK(moved == counts["n3"]);
}

TEST_CASE_METHOD(Selecting, "no such service and none matches are different errors") {
  const Selector all = Make({});
  CHECK(Fails(all.Pick(), Code::kNotFound));
  Serve({{"a", {{"gpu", "yes"}}}, {"b", {{"tier", "tin"}}}});
  CHECK(Count(Make({.version = "1", .endpoint = "Get"}), 2).size() == 2);
  CHECK(Count(Make({.metadata = {{"gpu", "yes"}}}), 2) == Counts{{"a", 2}});
  CHECK(Count(Make({.metadata = {{"tier", "gold"}}}), 2) == Counts{{"a", 2}});
  for (const SelectorOptions& options :
       {SelectorOptions{.version = "2"}, {.metadata = {{"gpu", "no"}}}, {.endpoint = "Put"}}) {
    CHECK(Fails(Make(options).Pick(), Code::kFailedPrecondition, "none matches"));
  }
  const Choice kept = Must(all.Pick());
  Must(registry->Deregister({.name = "s"}));
  CHECK(Fails(all.Pick(), Code::kNotFound));
  CHECK(kept.service().version == "1");
}

TEST_CASE_METHOD(Selecting, "the caller's zone is preferred while it has an eligible node") {
  Serve({{"near", {{"zone", "x"}}}, {"far", {{"zone", "y"}}}, {"other", {{"zone", "w"}}}});
  const Selector selector = Make({.zone = "x", .failures_to_eject = 1});
  CHECK(Count(selector, 4) == Counts{{"near", 4}});
  Must(selector.Pick()).ReportFailure();
  CHECK(Count(selector, 4) == Counts{{"far", 2}, {"other", 2}});
  CHECK(Count(Make({.zone = "z"}), 3).size() == 3);
}

TEST_CASE_METHOD(Selecting, "a node that keeps failing is left out for a growing time") {
  Serve({{"bad", {}}, {"good", {}}});
  const Selector selector = Make({.failures_to_eject = 2, .max_ejection = 4s});
  const Choice bad = PickNode(selector, "bad");
  bad.ReportFailure();
  bad.ReportSuccess();
  bad.ReportFailure();
  for (const Duration time : {1s, 2s, 4s, 4s}) {
    CHECK(Count(selector, 2).size() == 2);
    bad.ReportFailure();
    bad.ReportFailure();
    clock->Advance(time - 1ms);
    CHECK(Count(selector, 2) == Counts{{"good", 2}});
    clock->Advance(1ms);
  }
  bad.ReportSuccess();
  bad.ReportFailure();
  bad.ReportFailure();
  clock->Advance(1s);
  CHECK(Count(selector, 2).size() == 2);
}

TEST_CASE_METHOD(Selecting, "when every node has failed, all are used") {
  Serve({{"a", {}}, {"b", {}}});
  const Selector selector = Make({.failures_to_eject = 1});
  PickNode(selector, "a").ReportFailure();
  PickNode(selector, "b").ReportFailure();
  CHECK(Count(selector, 4) == Counts{{"a", 2}, {"b", 2}});
}

TEST_CASE_METHOD(Selecting, "pickers on several threads follow a changing service") {
  Serve({{"n0", {}}});
  const Selector selector = Make({.strategy = Strategy::kLeastInFlight});
  const auto pick_until_last = [&] {
    Picker picker = selector.NewPicker();
    return Eventually([&] {
      Must(selector.Pick()).ReportSuccess();
      const Choice choice = Must(picker.Pick());
      choice.ReportFailure();
      return choice.node().id == "n300";
    });
  };
  auto first = std::async(std::launch::async, pick_until_last);
  auto second = std::async(std::launch::async, pick_until_last);
  for (int i = 1; i <= 300; ++i) Serve({{Cat("n", i), {}}});
  CHECK(first.get());
  CHECK(second.get());
}

TEST_CASE("picks that wait for the first sync do not wait for each other") {
  // Its lookups return only once six of them are under way.
  struct Gathering final : Registry {
    absl::Status Register(const Service&) override { return {}; }
    absl::Status Deregister(const Service&) override { return {}; }
    absl::StatusOr<std::vector<Service>> ListServices() override { return std::vector<Service>(); }
    absl::StatusOr<Watcher> Watch(const WatchOptions&) override { return Watcher(); }
    absl::StatusOr<Snapshot> GetService(std::string_view) override {
      ++waiting;
      return absl::DeadlineExceededError(Eventually([&] { return waiting == 6; }, 20s) ? "together"
                                                                                       : "alone");
    }
    std::atomic<int> waiting = 0;
  };
  const Selector selector = Must(Selector::Create(std::make_shared<Gathering>(), "s"));
  std::vector<std::future<std::string>> picks;
  for (int i = 0; i < 6; ++i) {
    picks.push_back(
        std::async(std::launch::async, [&] { return selector.Pick().status().ToString(); }));
  }
  for (auto& pick : picks) CHECK(pick.get() == "DEADLINE_EXCEEDED: together");
}

}  // namespace
}  // namespace podreg::test
