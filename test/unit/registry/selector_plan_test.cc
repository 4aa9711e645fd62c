// The selector follows the plan, on pods that the test plays.
#include <future>
#include <set>

#include "podreg/registry/selector.h"
#include "registry/format/encode.h"
#include "test/support/played_stores.h"
#include "test/unit/registry/fleets.h"

namespace podreg::test {
namespace {

using Ids = std::set<std::string>;

constexpr std::array kStrategies{Strategy::kRoundRobin, Strategy::kRandom, Strategy::kLeastInFlight,
                                 Strategy::kConsistentHash};
// A part of this many picks has a standard deviation of at most 0.005, an eighth of the margin.
constexpr int kPicks = 10000;
constexpr double kMargin = 0.04;

struct Unsynced {
  // The pod is named for its version.
  void Put(const Service& version, const std::string& space = "ns", const std::string& zone = "") {
    const std::string pod = "pod-" + version.version;
    const std::string revision = Cat(++revisions);
    const std::string record = internal::EncodeRecord(internal::Record{.service = version});
    store->Put(std::make_shared<const Object>(
        ObjectFields{.namespace_name = space,
                     .name = pod,
                     .resource_version = revision,
                     .labels = {{"micro.mu/selector-s", "service"},
                                {"micro.mu/type", "service"},
                                {"topology.kubernetes.io/zone", zone}},
                     .annotations = {{"micro.mu/service-s", record}},
                     .pod_phase = "Running",
                     .pod_ip = "127.0.0.1",
                     .pod_ready = true}));
  }

  Selector Make(const SelectorOptions& options = {}, const std::string& target = "s") const {
    return Must(Selector::Create(registry, target, options));
  }

  int revisions = 0;
  std::shared_ptr<internal::Store> store = std::make_shared<internal::Store>();
  std::shared_ptr<Registry> registry = Must(
      internal::MakePodRegistry(std::make_shared<PlayedStores>(
                                    [one = store](const std::string& /*selector*/) { return one; }),
                                {}));
};

struct Synced : Unsynced {
  Synced() { store->Replace({}); }
};

Parts Measure(const Selector& selector) {
  Parts parts;
  Picker picker = selector.NewPicker();
  for (int key = 0; key < kPicks; ++key)
    parts[Must(picker.Pick(Cat(key))).node().id] += 1.0 / kPicks;
  return parts;
}

// Of four nodes that take equal parts, one is missed with a chance below 1e-24.
Ids Reached(const Selector& selector, const Ids& tried = {}) {
  PickOptions options;
  for (const std::string& id : tried) options.tried.push_back({id, id + ":1"});
  Ids ids;
  for (int i = 0; i < 200; ++i) {
    const std::string key = Cat(i);
    options.key = key;
    ids.insert(Must(selector.PickWith(options)).node().id);
  }
  return ids;
}

TEST_CASE_METHOD(Synced, "every strategy gives shares, zones and weight 0 as the plan does") {
  Put(Version("1", {{"zone", "x"}},
              {{"a", {}}, {"b", {}}, {"far", {{"zone", "y"}}}, {"off", {{"weight", "0"}}}}));
  Put(Version("2", {{"podreg.share", "10"}}, {{"c", {}}}));
  Put(Version("3", {{"podreg.share", "50"}}, {{"d", {}}, {"e", {}}}));
  Put(Version("4", {{"podreg.share", "0"}}, {{"dark", {}}}));
  const Parts planned = PartsOf(MakePlan(Must(registry->GetService("s")), {.zone = "x"}));
  CHECK(Alike(planned, {{"a", .2}, {"b", .2}, {"c", .1}, {"d", .25}, {"e", .25}}));
  for (const Strategy strategy : kStrategies) {
    INFO("strategy " << static_cast<int>(strategy));
    CHECK(Alike(Measure(Make({.strategy = strategy, .zone = "x"})), planned, kMargin));
  }
}

TEST_CASE_METHOD(Synced, "weights count under every strategy") {
  Put(Version("1", {{"weight", "6"}}, {{"a", {}}, {"b", {{"weight", "1"}}}}));
  Put(Version("2", {}, {{"c", {}}, {"d", {{"weight", "2"}}}}));
  for (const Strategy strategy : kStrategies) {
    INFO("strategy " << static_cast<int>(strategy));
    CHECK(Alike(Measure(Make({.strategy = strategy})), {{"a", .6}, {"b", .1}, {"c", .1}, {"d", .2}},
                kMargin));
  }
}

TEST_CASE_METHOD(Synced, "calls in flight pile up in proportion to the weights") {
  Put(Version("1", {}, {{"a", {{"weight", "9"}}}, {"b", {}}}));
  const Selector selector = Make({.strategy = Strategy::kLeastInFlight});
  std::vector<Choice> open;
  Parts parts;
  for (int i = 0; i < kPicks; ++i)
    parts[open.emplace_back(Must(selector.Pick())).node().id] += 1.0 / kPicks;
  CHECK(Alike(parts, {{"a", .9}, {"b", .1}}, kMargin));
}

TEST_CASE_METHOD(Synced, "a new weight moves keys to its node, and no others") {
  Put(Version("1", {}, {{"a", {}}, {"b", {}}, {"c", {}}}));
  const Selector selector = Make({.strategy = Strategy::kConsistentHash});
  Lines before;
  for (int key = 0; key < 300; ++key) before.push_back(Must(selector.Pick(Cat(key))).node().id);
  Put(Version("1", {}, {{"a", {}}, {"b", {{"weight", "4"}}}, {"c", {}}}));
  int moved = 0;
  for (size_t key = 0; key < before.size(); ++key) {
    const std::string now = Must(selector.Pick(Cat(key))).node().id;
    if (now == before[key]) continue;
    REQUIRE(now == "b");
    ++moved;
  }
  CHECK(moved > 50);
}

TEST_CASE_METHOD(Synced, "raising a canary's share moves keys to it, and no others") {
  Put(Version("1", {}, {{"a", {}}, {"b", {}}}));
  const Selector selector = Make({.strategy = Strategy::kConsistentHash});
  Lines nodes;
  for (int key = 0; key < 300; ++key) nodes.push_back(Must(selector.Pick(Cat(key))).node().id);
  for (const int share : {0, 5, 50, 100}) {
    Put(Version("2", {{"podreg.share", Cat(share)}}, {{"canary", {}}}));
    for (size_t key = 0; key < nodes.size(); ++key) {
      const std::string now = Must(selector.Pick(Cat(key))).node().id;
      if (now != "canary") REQUIRE(now == nodes[key]);
      nodes[key] = now;
    }
    CHECK(std::abs(std::ranges::count(nodes, "canary") - (3L * share)) < 30);
  }
  CHECK(std::ranges::count(nodes, "canary") == 300);
}

TEST_CASE_METHOD(Synced, "a selector follows the zone label of a pod") {
  const Service first = Version("1", {}, {{"a", {}}});
  Put(first, "ns", "x");
  Put(Version("2", {}, {{"b", {}}}), "ns", "y");
  const Selector selector = Make({.zone = "x"});
  CHECK(Reached(selector) == Ids{"a"});
  Put(first, "ns", "z");
  CHECK(Reached(selector) == Ids{"a", "b"});
}

TEST_CASE_METHOD(Synced,
                 "with a namespace filter, another can neither hide a node nor set a share") {
  Put(Version("1", {{"podreg.share", "0"}}, {{"a", {}}, {"other", {}}}), "lab");
  Put(Version("1", {}, {{"a", {}}}), "shop");
  Put(Version("2", {}, {{"b", {}}}), "shop");
  CHECK(Fails(Make().Pick(), Code::kInvalidArgument, "as in s(namespace=NAME)"));
  CHECK(Reached(Make({.namespace_name = "shop"})) == Ids{"a", "b"});
  CHECK(Must(Make({}, "s(namespace=shop,version=1)").Pick()).node().namespace_name == "shop");
  CHECK(Fails(Make({.namespace_name = "none"}).Pick(), Code::kNotFound, "in namespace none"));
}

TEST_CASE_METHOD(Synced,
                 "a retry turns to its group's other zones, the base, and then the others") {
  Put(Version("1", {{"zone", "x"}}, {{"a", {}}, {"b", {}}, {"far", {{"zone", "y"}}}}));
  Put(Version("2", {{"podreg.share", "25"}}, {{"c", {}}}));
  Put(Version("3", {{"podreg.share", "25"}}, {{"d", {}}}));
  Put(Version("4", {{"podreg.share", "0"}}, {{"dark", {}}}));
  Put(Version("5", {{"podreg.share", "typo"}}, {{"spare", {}}}));
  const LogCapture quiet;
  for (const Strategy strategy : kStrategies) {
    INFO("strategy " << static_cast<int>(strategy));
    const Selector selector = Make({.strategy = strategy, .zone = "x"});
    CHECK(Reached(selector, {"a"}) == Ids{"b"});
    CHECK(Reached(selector, {"a", "b"}) == Ids{"far"});
    CHECK(Reached(selector, {"c"}) == Ids{"a", "b"});
    CHECK(Reached(selector, {"a", "b", "far"}) == Ids{"c", "d"});
    CHECK(Reached(selector, {"a", "b", "far", "c", "d"}) == Ids{"spare"});
    CHECK(Reached(selector, {"a", "b", "far", "c", "d", "spare"}) == Ids{"a", "b", "c", "d"});
  }
}

TEST_CASE_METHOD(Synced, "retries do not change the part of the first picks that a node gets") {
  Put(Version("1", {}, {{"a", {}}, {"b", {}}}));
  Put(Version("2", {{"podreg.share", "50"}}, {{"c", {}}, {"d", {}}}));
  const Selector selector = Make();
  Picker picker = selector.NewPicker();
  Parts first;
  for (int i = 0; i < 2000; ++i) {
    const Choice choice = Must(picker.Pick());
    first[choice.node().id] += 1.0 / 2000;
    if (choice.service().version == "2") picker.PickWith({.tried = {choice.node()}}).IgnoreError();
  }
  // Round robin is not random: it strays by a few picks at most.
  CHECK(Alike(first, {{"a", .25}, {"b", .25}, {"c", .25}, {"d", .25}}, 0.01));
}

TEST_CASE_METHOD(Unsynced, "a deadline or a stop token ends a pick's wait for the first sync") {
  const Selector selector = Make();
  Picker picker = selector.NewPicker();
  const PickOptions overdue{.call = {.deadline = After(0ms)}};
  CHECK(Fails(selector.PickWith(overdue), Code::kDeadlineExceeded));
  CHECK(Fails(picker.PickWith(overdue), Code::kDeadlineExceeded));

  std::stop_source stop;
  const PickOptions stoppable{.call = {.stop = stop.get_token()}};
  auto waiting =
      std::async(std::launch::async, [&] { return selector.PickWith(stoppable).status().code(); });
  stop.request_stop();
  CHECK(waiting.get() == Code::kCancelled);

  store->Replace({});
  CHECK(Fails(selector.PickWith(overdue), Code::kNotFound));
  Put(Version("1", {}, {{"a", {}}}));
  CHECK(selector.PickWith(overdue).ok());
  CHECK(picker.PickWith(stoppable).ok());
}

TEST_CASE_METHOD(Unsynced, "a selector refuses a malformed target before any sync") {
  CHECK(Fails(Selector::Create(registry, "s(v2)"), Code::kInvalidArgument, "is not KEY=VALUE"));
  CHECK(Fails(Selector::Create(registry, "s(version=2)", {.version = "1"}), Code::kInvalidArgument,
              "cannot be both"));
}

TEST_CASE_METHOD(Synced, "a selector reads NAME@VERSION as any other target") {
  for (const char* version : {"1", "2"}) Put(Version(version, {}, {{version, {}}}));
  CHECK(Measure(Make({}, "s@2")).size() == 1);
  CHECK(Must(Make({}, "s@2").Pick()).version() == "2");
  CHECK(Measure(Make({}, "s@")).size() == 2);
  CHECK(Fails(Selector::Create(registry, "s@2", {.version = "1"}), Code::kInvalidArgument,
              "cannot be both"));
}

TEST_CASE_METHOD(Synced, "a selector reports nonsense once, however often the service changes") {
  const LogCapture log;
  const Selector selector = Make();
  for (const char* id : {"a", "b", "c"}) {
    Put(Version("1", {{"podreg.share", "half"}}, {{id, {}}}));
    CHECK(Must(selector.Pick()).node().id == id);
  }
  CHECK(log.Count(R"(service "s": version "1" has the podreg.share "half")") == 1);
}

}  // namespace
}  // namespace podreg::test
