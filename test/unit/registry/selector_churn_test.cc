// The selector keeps its plan up to date in parts, and agrees with a plan that is made anew.
#include <cmath>
#include <set>

#include "client/base/chunked_list.h"
#include "client/base/hash.h"
#include "podreg/registry/selector.h"
#include "registry/format/encode.h"
#include "test/support/played_stores.h"
#include "test/unit/registry/fleets.h"

namespace podreg::test {
namespace {

struct Churning {
  Churning() { store->Replace({}); }

  // With the trouble 1 it fails its probe, and with more its kubelet is silent.
  void Put(const std::string& space, const std::string& pod, const Service& version,
           size_t trouble = 0) {
    const std::string revision = Cat(++revisions);
    const std::string record = internal::EncodeRecord(internal::Record{.service = version});
    store->Put(std::make_shared<const Object>(
        ObjectFields{.namespace_name = space,
                     .name = pod,
                     .resource_version = revision,
                     .labels = {{"micro.mu/selector-s", "service"}, {"micro.mu/type", "service"}},
                     .annotations = {{"micro.mu/service-s", record}},
                     .pod_phase = "Running",
                     .pod_ready = trouble == 0,
                     .created = static_cast<uint32_t>(revisions),
                     .pod_silent = trouble > 1}));
  }

  void PutNode(int number) {
    Put("ns", Cat("p", number), Version("1", {}, {{Cat("n", number), {}}}));
  }

  int revisions = 0;
  std::shared_ptr<internal::Store> store = std::make_shared<internal::Store>();
  std::shared_ptr<Registry> registry = Must(internal::MakePodRegistry(
      std::make_shared<PlayedStores>([one = store](const std::string&) { return one; }), {}));
};

std::string Describe(const std::string& version, const Node& node) {
  return Cat(version, " ", node.id, " ", node.namespace_name, "/", node.pod, " ",
             node.metadata.size());
}

// The group by the key, and then the highest rank for a node's part.
std::string HashedNode(const Plan& plan, const std::string& key) {
  using internal::Scramble, internal::StableHash;
  const auto fraction = [](uint64_t bits) { return static_cast<double>(bits >> 11U) * 0x1p-53; };
  double point = fraction(Scramble(StableHash(key) + 0x9e3779b97f4a7c15U));
  const auto group = std::ranges::find_if(
      plan.groups, [&](const PlanGroup& one) { return (point -= one.share) < 0; });
  const auto best = std::ranges::max_element(group->nodes, {}, [&](const PlannedNode& one) {
    return std::log(fraction(Scramble(StableHash(key) ^ StableHash(one.node->id)))) / one.share;
  });
  return Describe(best->version->version, *best->node);
}

TEST_CASE("through any changes and ejections, a selector picks what a new plan gives", "[model]") {
  const LogCapture quiet;
  const Choices on_versions{{"podreg.share", {"0", "30", "100", "bad"}},
                            {"weight", {"0", "2"}},
                            {"zone", {"x", "y"}},
                            {"tier", {"a", "b"}}};
  const Choices on_nodes{{"weight", {"0", "1", "bad"}}, {"zone", {"x", "y"}}, {"tier", {"a", "b"}}};
  for (int seed = 0; seed < 24; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    Churning world;
    const auto clock = std::make_shared<ManualClock>();
    const SelectorOptions options{.strategy = Strategy::kConsistentHash,
                                  .metadata = dice.Draw({{"tier", {"a"}}}),
                                  .zone = dice.OneOf({"", "x"}),
                                  .failures_to_eject = 1,
                                  .max_ejection = 1s,
                                  .clock = clock,
                                  .namespace_name = dice.OneOf({"lab", "shop"})};
    const Selector selector = Must(Selector::Create(world.registry, "s", options));
    // One node that stays, so that every change reaches the selector.
    world.Put("lab", "z", Version("9", {}, {{"z", {{"tier", "b"}}}}));
    const size_t pods = seed % 8 == 0 ? 400 : 5;
    std::set<std::string> ejected;
    for (int step = 0; step < 60; ++step) {
      for (size_t change = dice.Roll(2 + (pods / 10)); change > 0; --change) {
        const std::string space = dice.OneOf({"shop", "lab"});
        const std::string pod = Cat("p", dice.Roll(pods));
        if (dice.Roll(4) == 0) {
          world.store->Remove({space, pod});
          continue;
        }
        const auto node = [&] {
          return std::pair(Cat("n", dice.Roll(pods * 2)), dice.Draw(on_nodes));
        };
        world.Put(space, pod, Version(Cat(dice.Roll(3)), dice.Draw(on_versions), {node(), node()}),
                  dice.Roll(seed % 3 == 0 ? 9 : 1));
      }
      if (dice.Roll(6) == 0) {
        clock->Advance(1s);
        ejected.clear();
      }
      std::set<std::string> matching;
      const Plan plan = MakePlan(
          Must(world.registry->GetForCalls("s")),
          {.filter = {.namespace_name = options.namespace_name, .metadata = options.metadata},
           .zone = options.zone,
           .admits = [&](const Service&,
                         const Node& node) { return matching.insert(node.id), true; },
           .ejected = [&](const Node& node) { return ejected.contains(node.id); }});
      std::erase_if(ejected, [&](const std::string& id) { return !matching.contains(id); });
      if (plan.groups.empty()) {
        REQUIRE(selector.Pick().status() == plan.why_empty);
        continue;
      }
      for (int key = 0; key < 30; ++key) {
        const Choice choice = Must(selector.Pick(Cat(key)));
        REQUIRE(Describe(choice.version(), choice.node()) == HashedNode(plan, Cat(key)));
      }
      const Choice failing = Must(selector.Pick(Cat(step)));
      failing.ReportFailure();
      ejected.insert(failing.node().id);
    }
  }
}

TEST_CASE_METHOD(Churning,
                 "in a large service, round robin, weights and retries reach every node") {
  for (int number = 0; number < 500; ++number) PutNode(number);
  const Selector selector = Must(Selector::Create(registry, "s"));
  const Selector weighted =
      Must(Selector::Create(registry, "s", {.strategy = Strategy::kWeighted}));
  CHECK(selector.Pick().ok());
  CHECK(weighted.Pick().ok());
  for (int number = 100; number < 300; ++number) store->Remove({"ns", Cat("p", number)});
  std::set<std::string> in_turn;
  PickOptions retry;
  for (int i = 0; i < 300; ++i) {
    in_turn.insert(Must(selector.Pick()).node().id);
    retry.tried.push_back(Must(weighted.PickWith(retry)).node());
  }
  CHECK(in_turn.size() == 300);
  for (const Node& node : retry.tried) CHECK(in_turn.erase(node.id) == 1);

  Put("ns", "p400", Version("1", {}, {{"heavy", {{"weight", "299"}}}}));
  int heavy = 0;
  for (int i = 0; i < 4000; ++i) heavy += Must(weighted.Pick()).node().id == "heavy" ? 1 : 0;
  // Eight standard deviations.
  CHECK(std::abs(heavy - 2000) < 250);
}

TEST_CASE_METHOD(Churning, "a choice keeps the version that it first gave, and that has its node") {
  for (int number = 0; number < 3; ++number) PutNode(number);
  std::optional<Selector> selector = Must(Selector::Create(registry, "s"));
  const Service at_first = Must(registry->GetService("s"))[0];
  const Choice early = Must(selector->Pick());
  const Choice late = Must(selector->Pick());
  CHECK(early.service() == at_first);
  for (int number = 3; number < 10; ++number) {
    PutNode(number);
    store->Remove({"ns", Cat("p", number - 3)});
    CHECK(Must(selector->Pick()).service() == Must(registry->GetService("s"))[0]);
  }
  selector.reset();
  CHECK(early.service() == at_first);
  CHECK(late.service().version == "1");
  CHECK(late.service().nodes.size() == 4);
  CHECK(std::ranges::count(late.service().nodes, late.node()) == 1);
}

TEST_CASE_METHOD(Churning, "a node goes by what its own pod states, and by no other's") {
  Put("ns", "a", Version("1", {{"tier", "gold"}, {"weight", "3"}, {"zone", "x"}}, {{"a", {}}}));
  Put("ns", "b", Version("1", {{"tier", "silver"}, {"zone", "y"}}, {{"b", {}}}));
  const Snapshot snapshot = Must(registry->GetService("s"));
  CHECK(Alike(PartsOf(MakePlan(snapshot)), {{"a", .75}, {"b", .25}}));
  CHECK(Alike(PartsOf(MakePlan(snapshot, {.zone = "x"})), {{"a", 1}}));
  for (const auto& [tier, node] : Metadata{{"gold", "a"}, {"silver", "b"}}) {
    const std::vector<Service> selected = Select(snapshot, {.metadata = {{"tier", tier}}});
    CHECK(NodeLines(selected) == Lines{Cat("s@1 ", node, "=", node, ":1")});
    CHECK(selected.at(0).metadata.at("tier") == tier);
    const Selector selector = Must(Selector::Create(registry, Cat("s(tier=", tier, ")")));
    for (int i = 0; i < 2; ++i) CHECK(Must(selector.Pick()).node().id == node);
  }
}

TEST_CASE_METHOD(Churning, "a version whose pods disagree on retries is still the largest") {
  Put("ns", "a", Version("1", {{"podreg.retries", "1"}}, {{"a", {}}}));
  for (const char* pod : {"b", "c"})
    Put("ns", pod, Version("1", {{"podreg.retries", "2"}}, {{pod, {}}}));
  Put("ns", "d", Version("2", {{"podreg.retries", "4"}, {"podreg.share", "45"}}, {{"d", {}}}));
  CHECK(MakePlan(Must(registry->GetService("s"))).policy.retries == 2);
}

TEST_CASE_METHOD(Churning, "a choice whose version has gone gives what its own pod stated") {
  Put("ns", "a", Version("1", {{"tier", "gold"}}, {{"a", {}}}));
  const Selector selector = Must(Selector::Create(registry, "s"));
  REQUIRE(selector.Pick().ok());
  Put("ns", "b", Version("1", {{"tier", "silver"}}, {{"b", {}}}));
  REQUIRE(selector.Pick().ok());
  store->Remove({"ns", "a"});
  const Choice choice = Must(selector.Pick());
  Put("ns", "b", Version("2", {}, {{"b", {}}}));
  REQUIRE(selector.Pick().ok());
  CHECK(choice.service().metadata == Metadata{{"tier", "silver"}});
}

TEST_CASE("a shared list stays as it was, while the list that it came from is edited") {
  Dice dice(1);
  internal::EditableList<size_t> list;
  std::set<size_t> model;
  std::vector<std::pair<internal::ChunkedList<size_t>, std::set<size_t>>> copies;
  for (int step = 0; step < 12000; ++step) {
    const size_t item = dice.Roll(1000);
    const auto at = list.PartitionPoint([&](size_t other) { return other < item; });
    // It fills up, and then runs nearly empty.
    if (step < 6000 && dice.Roll(4) > 0) {
      if (model.insert(item).second) list.Insert(at, item);
    } else if (model.erase(item) == 1) {
      list.Erase(at);
    }
    if (step % 100 == 0) copies.emplace_back(list.Share(), model);
  }
  for (const auto& [copy, expected] : copies) {
    CHECK(std::ranges::equal(copy, expected));
    CHECK(copy.chunks().size() <= 2 + (2 * static_cast<size_t>(std::sqrt(expected.size()))));
  }
}

}  // namespace
}  // namespace podreg::test
