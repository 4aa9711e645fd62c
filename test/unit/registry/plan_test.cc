// MakePlan: the rules of docs/traffic.md one by one, and what must hold for any fleet.
#include <functional>
#include <set>

#include "podreg/registry/selector.h"
#include "test/unit/registry/fleets.h"

namespace podreg::test {
namespace {

constexpr int kFleets = 300;

Metadata Share(const std::string& percent) { return {{"podreg.share", percent}}; }
Metadata Weight(const std::string& weight) { return {{"weight", weight}}; }
Metadata Zone(const std::string& zone) { return {{"zone", zone}}; }

// Version "x" has the one node "x".
Service Single(const std::string& name, const Metadata& metadata = {}) {
  return Version(name, metadata, {{name, {}}});
}

PlanOptions Ejecting(const std::set<std::string>& ids, const std::string& zone = "") {
  return {.zone = zone, .ejected = [ids](const Node& node) { return ids.contains(node.id); }};
}

struct Row {
  const char* rule;
  std::vector<Service> fleet;
  Parts parts;
  PlanOptions options{};
};

void CheckRows(const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    INFO(row.rule);
    const Plan plan = MakePlan(Snapshot(row.fleet), row.options);
    CHECK(Alike(PartsOf(plan), row.parts));
    CHECK(plan.problems.empty());
  }
}

TEST_CASE("step 1: a plan filters, and drops weight 0 and ejected nodes unless none would remain") {
  const Service pair = Version("1", {}, {{"a", {{"port", "grpc"}}}, {"b", {}}});
  const Service b_off = Version("1", {}, {{"a", {}}, {"b", Weight("0")}});
  CheckRows({
      {"no nodes", {}, {}},
      {"no match", {pair}, {}, {.filter = {.version = "2"}}},
      {"metadata", {pair}, {{"a", 1}}, {.filter = {.metadata = {{"port", "grpc"}}}}},
      {"a named version gets all calls, whatever its share",
       {pair, Single("c", Share("0"))},
       {{"c", 1}},
       {.filter = {.version = "c"}}},
      {"admits",
       {pair},
       {{"b", 1}},
       {.admits = [](const Service& /*version*/, const Node& node) { return node.id == "b"; }}},
      {"one id and address counts once", {pair, Single("a")}, {{"a", .5}, {"b", .5}}},
      {"weight 0", {b_off}, {{"a", 1}}},
      {"all of weight 0",
       {Single("a", Weight("0")), Single("b", Weight("0"))},
       {{"a", .5}, {"b", .5}}},
      {"ejected", {pair}, {{"b", 1}}, Ejecting({"a"})},
      {"all ejected", {pair}, {{"a", .5}, {"b", .5}}, Ejecting({"a", "b"})},
      {"an ejected node comes before one of weight 0", {b_off}, {{"a", 1}}, Ejecting({"a"})},
      {"a version that is left empty loses its share",
       {Single("a"), Single("b", {{"podreg.share", "90"}, {"weight", "0"}})},
       {{"a", 1}}},
      {"so does an ejected one",
       {Single("a"), Single("b", Share("90"))},
       {{"a", 1}},
       Ejecting({"b"})},
  });
  const Plan plan = MakePlan(Snapshot({b_off}));
  REQUIRE(plan.left_out.size() == 1);
  CHECK(plan.left_out[0].node->id == "b");
}

TEST_CASE("step 2: a version gets its share, and the others divide the rest") {
  const Service pair = Version("1", {}, {{"a", {}}, {"b", {}}});
  CheckRows({
      {"no shares",
       {pair, Single("c"), Single("d")},
       {{"a", .25}, {"b", .25}, {"c", .25}, {"d", .25}}},
      {"a canary", {pair, Single("c", Share("5"))}, {{"a", .475}, {"b", .475}, {"c", .05}}},
      {"a fraction", {Single("a"), Single("c", Share("0.5"))}, {{"a", .995}, {"c", .005}}},
      {"the others are one group",
       {pair, Single("c", Share("40")), Single("d")},
       {{"a", .2}, {"b", .2}, {"c", .4}, {"d", .2}}},
      {"0", {pair, Single("c", Share("0"))}, {{"a", .5}, {"b", .5}}},
      {"100", {pair, Single("c", Share("100"))}, {{"c", 1}}},
      {"no other version",
       {Single("a", Share("10")), Single("b", Share("30"))},
       {{"a", .25}, {"b", .75}}},
      {"past 100",
       {pair, Single("c", Share("100")), Single("d", Share("60"))},
       {{"c", .625}, {"d", .375}}},
      {"rounding leaves no rest",
       {pair, Single("c", Share("33.3")), Single("d", Share("33.3")), Single("e", Share("33.4"))},
       {{"c", .333}, {"d", .333}, {"e", .334}}},
      {"all 0",
       {Version("1", Share("0"), {{"a", {}}, {"b", Weight("2")}}), Single("c", Share("0"))},
       {{"a", .25}, {"b", .5}, {"c", .25}}},
      {"a node cannot set a share",
       {Version("1", {}, {{"a", Share("90")}, {"b", {}}})},
       {{"a", .5}, {"b", .5}}},
  });
  const Plan plan = MakePlan(Snapshot({pair, Single("c", Share("0"))}));
  REQUIRE(plan.groups.size() == 2);
  CHECK(plan.groups[0].version == "c");
  CHECK(!plan.groups[1].version);
}

TEST_CASE("step 3: in each group the caller's zone takes the calls, and the others stand by") {
  const Service spread = Version("1", {}, {{"a", Zone("x")}, {"b", Zone("y")}});
  Service labelled = Version("1", {}, {{"a", {}}, {"b", Zone("y")}});
  for (Node& node : labelled.nodes) node.pod_zone = "x";
  Service overruled = Single("c", Zone("y"));
  overruled.nodes[0].pod_zone = "x";
  CheckRows({
      {"near", {spread}, {{"a", 1}}, {.zone = "x"}},
      {"none near", {spread}, {{"a", .5}, {"b", .5}}, {.zone = "z"}},
      {"a caller with no zone is not near a node with none",
       {Version("1", {}, {{"a", Zone("x")}, {"b", {}}})},
       {{"a", .5}, {"b", .5}}},
      {"a node beats its version",
       {Version("1", Zone("x"), {{"a", {}}, {"b", Zone("y")}})},
       {{"a", 1}},
       {.zone = "x"}},
      {"both beat the pod's label", {labelled, overruled}, {{"a", 1}}, {.zone = "x"}},
      {"a far canary keeps its share",
       {spread, Single("c", {{"podreg.share", "10"}, {"zone", "y"}})},
       {{"a", .9}, {"c", .1}},
       {.zone = "x"}},
      {"the near node is ejected", {spread}, {{"b", 1}}, Ejecting({"a"}, "x")},
  });
  const Plan plan = MakePlan(Snapshot({spread}), {.zone = "x"});
  const PlannedNode& far = plan.groups.at(0).nodes.at(1);
  CHECK(far.zone == "y");
  CHECK(far.priority == 1);
}

TEST_CASE("step 4: weights divide a group's part") {
  CheckRows({
      {"nodes", {Version("1", {}, {{"a", Weight("3")}, {"b", {}}})}, {{"a", .75}, {"b", .25}}},
      {"a node beats its version",
       {Version("1", Weight("3"), {{"a", {}}, {"b", Weight("0.5")}}), Single("c", Weight("1.5"))},
       {{"a", .6}, {"b", .1}, {"c", .3}}},
      {"no weight changes a share",
       {Single("a"), Version("2", Share("20"), {{"b", Weight("750000")}, {"c", Weight("250000")}})},
       {{"a", .8}, {"b", .15}, {"c", .05}}},
      {"a node that stands by takes nothing",
       {Version("1", Zone("x"), {{"a", Weight("3")}, {"b", {}}}), Single("c", Weight("100"))},
       {{"a", .75}, {"b", .25}},
       {.zone = "x"}},
  });
}

TEST_CASE("a value that makes no sense is named, and counts as absent") {
  const Choices nonsense{{"weight", {"", "heavy", "-1", "1000001", "nan", "inf", "1,5"}},
                         {"podreg.share", {"", "5%", "-1", "100.5", "nan", "1e999"}},
                         {"podreg.retries", {"", "many", "-1", "5", "1.5"}},
                         {"podreg.retry-on", {"", ",", "5xx", "unavailable,not-found"}},
                         {"podreg.eject", {"", "true", "0", "101", "50.5"}}};
  for (const auto& [key, values] : nonsense) {
    for (const std::string& value : values) {
      INFO(key << "=" << value);
      const Plan plan = MakePlan(
          Snapshot({Version("1", {{key, value}}, {{"a", {}}, {"b", {}}, {"c", {}}}), Single("d")}));
      CHECK(Alike(PartsOf(plan), {{"a", .25}, {"b", .25}, {"c", .25}, {"d", .25}}));
      CHECK(plan.policy == CallPolicy());
      REQUIRE(plan.problems.size() == 1);
      CHECK(plan.problems[0].starts_with(
          Cat("version \"1\" has the ", key, " \"", value, "\", which is not a")));
    }
  }
  const Plan plan =
      MakePlan(Snapshot({Version("1", Weight("3"), {{"a", Weight("x")}, {"b", Weight("1")}})}));
  CHECK(Alike(PartsOf(plan), {{"a", .75}, {"b", .25}}));
  CHECK(plan.problems == Lines{"node \"a\" has the weight \"x\", which is not a number from 0 to "
                               "1000000; it is ignored"});
}

TEST_CASE("a share of minus zero is plain 0") {
  const Plan plan = MakePlan(Snapshot({Single("a", Share("-0")), Single("b")}));
  CHECK(Cat(plan.groups.at(0).nodes.at(0).share) == "0");
}

TEST_CASE("the policy is that of the version with the largest part of the calls") {
  const auto retrying = [](const char* retries, Metadata metadata = {}) {
    metadata["podreg.retries"] = retries;
    return metadata;
  };
  struct PolicyRow {
    const char* rule;
    std::vector<Service> fleet;
    CallPolicy policy;
    std::string zone{};
  };
  const std::vector<PolicyRow> rows{
      {"none", {Single("a")}, {}},
      {"the least", {Single("a", retrying("0", {{"podreg.eject", "1"}}))}, {.eject_percent = 1}},
      {"the most",
       {Single("a", retrying("4", {{"podreg.eject", "100"}}))},
       {.retries = 4, .eject_percent = 100}},
      {"codes in either spelling",
       {Single("a", {{"podreg.retry-on", "unavailable, DEADLINE_EXCEEDED,unavailable"}})},
       {.retry_on = "deadline-exceeded,unavailable"}},
      {"by share",
       {Single("a", retrying("1")), Single("b", retrying("2", Share("51")))},
       {.retries = 2}},
      {"by replicas",
       {Single("a", retrying("1")), Version("b", retrying("2"), {{"b", {}}, {"c", {}}})},
       {.retries = 2}},
      {"by zone",
       {Single("a", retrying("1")), Single("b", retrying("2", Zone("x")))},
       {.retries = 2},
       "x"},
      {"one that sets none may win", {Single("a"), Single("b", retrying("2", Share("49")))}, {}},
      {"but not a tie", {Single("a"), Single("b", retrying("2"))}, {.retries = 2}},
      {"else a tie goes to the first",
       {Single("a", retrying("1")), Single("b", retrying("2"))},
       {.retries = 1}},
      {"policies are not mixed",
       {Single("a", {{"podreg.eject", "50"}}), Single("b", retrying("2", Share("60")))},
       {.retries = 2}}};
  for (const PolicyRow& row : rows) {
    INFO(row.rule);
    CHECK(MakePlan(Snapshot(row.fleet), {.zone = row.zone}).policy == row.policy);
  }
}

TEST_CASE("for any fleet the parts add up to 1, and only the filter can empty a plan") {
  const Lines weights{"0", "0", "1", "2.5", "1e6", "1e-320", "-1", "nan", "inf", ""};
  const Lines zones{"x", "y", ""};
  const Choices on_nodes{{"weight", weights}, {"zone", zones}, {"port", {"grpc", "admin"}}};
  Choices on_versions = on_nodes;
  on_versions["podreg.share"] = {"0", "0", "5", "33.3", "70", "100", "1e-320", "101", "nan", "5%"};
  on_versions["podreg.retries"] = {"2", "9"};
  int empty_plans = 0;
  for (int seed = 0; seed < kFleets; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    const Snapshot snapshot(dice.Fleet(on_versions, on_nodes));
    const PlanOptions options{.filter = {.version = dice.OneOf({"", "", "1", "3"}),
                                         .metadata = dice.Draw({{"port", {"grpc"}}})},
                              .zone = dice.OneOf(zones),
                              .ejected = [&](const Node& /*node*/) { return dice.Roll(3) == 0; }};
    size_t matching = 0;
    for (const Service& version : Select(snapshot, options.filter))
      matching += version.nodes.size();
    const Plan plan = MakePlan(snapshot, options);
    REQUIRE(plan.groups.empty() == (matching == 0));
    if (plan.groups.empty()) {
      ++empty_plans;
      continue;
    }
    size_t planned = plan.left_out.size();
    double total = 0;
    for (const PlanGroup& group : plan.groups) {
      double of_nodes = 0;
      for (const PlannedNode& one : group.nodes) {
        REQUIRE(one.weight > 0);
        REQUIRE(one.share >= 0);
        if (one.priority > 0) REQUIRE(one.share == 0);
        of_nodes += one.share;
      }
      REQUIRE(std::ranges::count(group.nodes, 0, &PlannedNode::priority) > 0);
      REQUIRE(std::abs(of_nodes - group.share) < 1e-9);
      total += group.share;
      planned += group.nodes.size();
    }
    REQUIRE(std::abs(total - 1) < 1e-9);
    REQUIRE(planned == matching);
  }
  CHECK(empty_plans > 0);
  CHECK(empty_plans < kFleets / 2);
}

TEST_CASE("for any fleet a share does not depend on the numbers of replicas") {
  const Choices on_nodes{{"weight", {"0.5", "7", "1000"}}, {"zone", {"x", "y"}}};
  // Without shares that are all 0, which count as absent.
  const Choices on_versions{{"podreg.share", {"1", "5", "20", "50", "100"}}};
  const auto by_share = [](const std::vector<Service>& fleet) {
    const Plan plan = MakePlan(Snapshot(fleet), {.zone = "x"});
    Parts parts;
    for (const PlanGroup& group : plan.groups) {
      for (const PlannedNode& one : group.nodes) {
        const bool has_share = one.version->metadata.contains("podreg.share");
        parts[has_share ? one.version->version : "others"] += one.share;
      }
    }
    return parts;
  };
  for (int seed = 0; seed < kFleets; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    std::vector<Service> fleet = dice.Fleet(on_versions, on_nodes);
    const Parts before = by_share(fleet);
    for (Service& version : fleet) {
      version.nodes.resize(1);
      for (size_t more = dice.Roll(12); more > 0; --more)
        version.nodes.push_back({Cat(version.version, "+", more), "h:1", dice.Draw(on_nodes)});
    }
    REQUIRE(Alike(by_share(fleet), before));
  }
}

// Release 0.1, stated without the library's code. Its clients run beside newer ones, and both must
// send a key to the same node.
namespace release_0_1 {

// The weight of each node that takes calls.
Parts Eligible(const std::vector<Service>& fleet, const PlanOptions& options) {
  const auto value = [](const Node* node, const char* key, const char* absent) {
    return node->metadata.contains(key) ? node->metadata.at(key) : absent;
  };
  const auto weight = [&](const Node* node) { return std::stod(value(node, "weight", "1")); };
  std::vector<const Node*> nodes;
  for (const Service& version : fleet) {
    if (!options.filter.version.empty() && version.version != options.filter.version) continue;
    for (const Node& node : version.nodes) nodes.push_back(&node);
  }
  const auto prefer = [&](const auto& preferred) {
    if (std::ranges::any_of(nodes, preferred)) std::erase_if(nodes, std::not_fn(preferred));
  };
  prefer([&](const Node* node) { return weight(node) > 0; });
  prefer([&](const Node* node) { return !options.ejected || !options.ejected(*node); });
  prefer([&](const Node* node) { return value(node, "zone", "none") == options.zone; });
  Parts weights;
  for (const Node* node : nodes) weights[node->id] = weight(node) > 0 ? weight(node) : 1;
  return weights;
}

uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

uint64_t Hash(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3U;
  return Mix(hash);
}

std::string NodeFor(const std::string& key, const Parts& eligible) {
  const auto rank = [&](const auto& node) { return Mix(Hash(key) ^ Hash(node.first)); };
  return std::ranges::max_element(eligible, {}, rank)->first;
}

}  // namespace release_0_1

TEST_CASE("for any fleet without the newer keys, the plan is that of release 0.1") {
  for (int seed = 0; seed < kFleets; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    const std::vector<Service> fleet =
        dice.Fleet({}, {{"weight", {"0", "0.5", "3"}}, {"zone", {"x", "y"}}});
    PlanOptions options = Ejecting({"v1n1", "v1n2", "v2n1"}, dice.OneOf({"", "x", "z"}));
    options.filter.version = dice.OneOf({"", "1"});
    Parts expected = release_0_1::Eligible(fleet, options);
    double total = 0;
    for (const auto& [id, weight] : expected) total += weight;
    for (auto& [id, weight] : expected) weight /= total;
    const Plan plan = MakePlan(Snapshot(fleet), options);
    REQUIRE(Alike(PartsOf(plan), expected));
    REQUIRE(plan.groups.size() == 1);
    REQUIRE(plan.policy == CallPolicy());
  }
}

TEST_CASE("for any fleet without the newer keys, a key goes where release 0.1 sends it") {
  for (int seed = 0; seed < kFleets / 5; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    const std::vector<Service> fleet =
        dice.Fleet({}, {{"weight", {"0.5", "3"}}, {"zone", {"x", "y"}}});
    const std::string zone = dice.OneOf({"", "x", "z"});
    const Selector selector =
        Must(Selector::Create(std::make_shared<FixedFleet>(fleet), "s",
                              {.strategy = Strategy::kConsistentHash, .zone = zone}));
    const Parts eligible = release_0_1::Eligible(fleet, {.zone = zone});
    for (int key = 0; key < 20; ++key)
      REQUIRE(Must(selector.Pick(Cat(key))).node().id == release_0_1::NodeFor(Cat(key), eligible));
  }
}

}  // namespace
}  // namespace podreg::test
