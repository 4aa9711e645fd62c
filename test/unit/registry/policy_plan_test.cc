// What each key of a policy does to the plan.
#include "podreg/registry/follow.h"
#include "registry/format/directions.h"
#include "test/unit/registry/played_pods.h"

namespace podreg::test {
namespace {

using enum Health;

struct Directed {
  Metadata policy;
  Story story;
};

void CheckDirected(const std::vector<Directed>& all) {
  for (const auto& [policy, story] : all) {
    INFO(story.what);
    const PlayedPods pods(story.fleet);
    pods.SetPolicy(policy);
    CHECK(Alike(pods.Calls(story.target, story.zone), story.calls));
  }
}

Pods ReadyFor(const std::string& name, int count, uint32_t seconds) {
  return {.name = name, .count = count, .ready_since = internal::UnixNow() - seconds};
}

TEST_CASE("an abort comes before a promotion, that before the split, and that before the pods") {
  const std::vector<Pods> two{{"old", 2}, {"new", 2, "2", Sharing("30")}};
  const Metadata promoted{{"promoted", "2"}, {"retired", "1"}};
  const auto beside_old = [](Health health) {
    return std::vector<Pods>{{"old", 2}, {"new", 1, "2", {}, health}, {"next", 2, "3"}};
  };
  CheckDirected({
      {{{"split", "2=10"}}, {"the split", two, {{"old", .9}, {"new", .1}}}},
      {{{"split", "1=60,2=60"}}, {"more than 100", two, {{"old", .5}, {"new", .5}}}},
      {{{"split", "2=x"}}, {"a share that cannot be read", two, {{"old", 1}}}},
      {{{"split", "7=50"}}, {"a version with no pod", two, {{"old", .7}, {"new", .3}}}},
      {{{"split", "2=10"}, {"promoted", "2"}},
       {"promoted, with none retired", two, {{"old", .5}, {"new", .5}}}},
      {{{"split", "1=90,2=10"}, {"promoted", "2"}, {"retired", "1"}},
       {"promoted", two, {{"new", 1}}}},
      {{{"split", "2=10"}, {"promoted", "2"}, {"retired", "1"}, {"aborted", "2"}},
       {"aborted", two, {{"old", 1}}}},
      {{{"aborted", "2"}}, {"a target that names it", two, {{"new", 1}}, "s@2"}},
      {promoted, {"a target that names a retired one", two, {{"old", 1}}, "s@1"}},
      {{{"aborted", "2"}},
       {"the only stable pod restarts", {{"old", 1, "1", {}, kCrashed}, {"new", 1, "2"}}, {}}},
      {{{"aborted", "2"}}, {"no other pod is left", {{"new", 1, "2"}}, {{"new", 1}}}},
      {promoted, {"the promoted pod is sick", beside_old(kFailsProbe), {{"next", 1}}}},
      {promoted,
       {"it is evicted, and still listed", beside_old(kEvicted), {{"old", .5}, {"next", .5}}}},
      {promoted,
       {"the retired stand in", {{"old", 2}, {"new", 2, "2", {}, kCrashed}}, {{"old", 1}}}},
      {promoted,
       {"but not at their own 0",
        {{"old", 2, "1", Sharing("0")}, {"new", 2, "2", {}, kCrashed}},
        {}}},
      {{{"split", "3=5"}},
       {"beside a share that is left over",
        {{"old", 1, "2", Sharing("10")}, {"new", 3, "3"}},
        {{"old", .95}, {"new", .05}}}},
      {{{"split", "1=10,2=10"}},
       {"a split's share is never left over",
        {{"old", 1}, {"new", 1, "2"}},
        {{"old", .5}, {"new", .5}}}},
      {{{"aborted", "2"}},
       {"aborted pods have no say on silence",
        {{"old", 2, "1", {}, kSilent}, {"new", 2, "2"}},
        {{"old", 1}}}},
  });
  const PlayedPods pods(two);
  pods.SetPolicy({{"split", "2=10"}});
  CHECK(pods.Why("new") == "the split gives its version 10%; weight 1 of 2");
  pods.SetPolicy(promoted);
  CHECK(pods.Why("old") == "its version is retired; it stands by");
  pods.SetPolicy({{"aborted", "2,v1"}});
  CHECK(pods.Why("new") == "left out: its version is aborted");
  CHECK(pods.PlanFor().problems ==
        Lines{R"(the policy names version "v1", which no pod has, but some have "1")"});
}

TEST_CASE("a plan says when a later release meets an old promotion") {
  const auto doubts = [](const std::vector<Pods>& fleet) {
    const PlayedPods pods(fleet);
    pods.SetPolicy({{"promoted", "1.4"}, {"retired", "1"}, {"aborted", "1.5"}});
    return pods.PlanFor().problems;
  };
  CHECK(doubts({{"next", 1, "1.4.1"}, {"fixed", 1, "1.5.1"}}).empty());
  CHECK(doubts({{"undone"}}).empty());
  CHECK(Contains(doubts({{"kept"}, {"next", 1, "3"}}).at(0),
                 R"(version "1" was retired, but gets calls)"));
  CHECK(Contains(doubts({{"main", 1, "1.4"}, {"canary", 1, "1.4", Sharing("5")}}).at(0),
                 "state different shares"));
}

TEST_CASE("a policy sets the load limit, the zones and the port") {
  const std::vector<Pods> lone{{"stable", 9}, {"canary", 1, "2", Sharing("50")}};
  const std::vector<Pods> zones{{"a", 1, "1", {{"zone", "a"}}}, {"b", 4, "1", {{"zone", "b"}}}};
  const auto with = [](const char* name, const char* version, const char* nodes) {
    return Pods{name, 1, version, {}, kReady, nodes};
  };
  const char* named =
      R"([{"address":":1","metadata":{"port":"grpc"}},{"address":":2","metadata":{"port":"web"}}])";
  const char* lacking =
      R"([{"address":":1","metadata":{"port":"grpc"}},{"address":":3","metadata":{"port":"admin"}}])";
  const char* unnamed = R"([{"address":":1"},{"address":":2"}])";
  CheckDirected({
      {{{"max-load", "off"}}, {"no limit", lone, {{"stable", .5}, {"canary", .5}}}},
      {{{"max-load", "1.8"}}, {"a lower one", lone, {{"stable", .8}, {"canary", .2}}}},
      {{{"max-load", "0"}}, {"a mistyped one", lone, {{"stable", 2. / 3}, {"canary", 1. / 3}}}},
      {{{"zones", "balanced"}}, {"balanced", zones, {{"a", .48}, {"b", .52}}, "s", "a"}},
      {{{"zones", "strict"}}, {"strict", zones, {{"a", 1}}, "s", "a"}},
      {{{"zones", "strict"}},
       {"strict, from a zone with no node", zones, {{"a", .2}, {"b", .8}}, "s", "c"}},
      {{{"zones", "off"}}, {"off", zones, {{"a", .2}, {"b", .8}}, "s", "b"}},
      {{{"port", "web"}}, {"by name", {with("p", "1", named)}, {{"p:2", 1}}}},
      {{{"port", "2"}}, {"by number", {with("p", "1", unnamed)}, {{"p:2", 1}}}},
      {{{"port", "web"}},
       {"a target's own", {with("p", "1", named)}, {{"p:1", 1}}, "s(port=grpc)"}},
      {{{"port", "wbe"}}, {"a mistyped one", {with("p", "1", named)}, {{"p:1", 1}}}},
      {{{"port", "web"}},
       {"a canary lacks it", {with("p", "1", named), with("q", "2", lacking)}, {{"p:2", 1}}}},
      {{{"port", "web"}},
       {"older pods have one port", {{"old"}, with("p", "1", named)}, {{"old", .5}, {"p:2", .5}}}},
  });
  const PlayedPods pods({with("p", "1", named)});
  pods.SetPolicy({{"port", "wbe"}});
  CHECK(Contains(pods.PlanFor().problems.at(0), "is no live node's"));
}

TEST_CASE("a policy's retries and ejection replace those of the pods, each by itself") {
  const PlayedPods pods(
      {{"p",
        1,
        "1",
        {{"podreg.retries", "1"}, {"podreg.retry-on", "internal"}, {"podreg.eject", "50"}}}});
  pods.SetPolicy({{"retries", "3"}});
  CHECK(pods.PlanFor().policy == CallPolicy{3, "internal", 50});
  pods.SetPolicy({{"retries", "x"}, {"retry-on", "cancelled"}, {"eject", "off"}});
  CHECK(pods.PlanFor().policy == CallPolicy{1, "cancelled", 0});
}

TEST_CASE("a node warms up in steps, and never at the cost of another's load limit") {
  const Metadata slow{{"warmup", "4000s"}};
  const auto beside = [](uint32_t age) {
    return std::vector{ReadyFor("old", 1, 9000), ReadyFor("new", 1, age)};
  };
  CheckDirected({
      {slow, {"at first", beside(0), {{"old", 1 / 1.1}, {"new", .1 / 1.1}}}},
      {slow, {"after a quarter", beside(1000), {{"old", .8}, {"new", .2}}}},
      {slow, {"after three", beside(3000), {{"old", 1 / 1.75}, {"new", .75 / 1.75}}}},
      {slow, {"at the end", beside(4000), {{"old", .5}, {"new", .5}}}},
      {{}, {"with no warm-up", beside(0), {{"old", .5}, {"new", .5}}}},
      {slow, {"all at once", {ReadyFor("a", 1, 0), ReadyFor("b", 3, 0)}, {{"a", .25}, {"b", .75}}}},
      {slow,
       {"the last old pod",
        {ReadyFor("old", 1, 9000), ReadyFor("new", 9, 0)},
        {{"old", .3}, {"new", .7}}}},
  });
}

TEST_CASE("a warm-up ends with no event, also under a clock that is a day behind") {
  const uint32_t skew = GENERATE(0U, 86'400U);
  PlayedPods pods({{"old"}});
  pods.SetPolicy({{"warmup", "4s"}});
  const Selector selector = Must(Selector::Create(pods.registry, "s"));
  Must(selector.Pick()).ReportSuccess();
  Recorder<double> weights;
  TargetResolver resolver({"s"});
  const Subscription following = Must(FollowTarget(pods.registry, {"s"}, [&] {
    weights.Add(Must(resolver.Resolve(*pods.registry)).groups.at(0).endpoints.back().weight);
  }));
  CHECK(weights.Next() == 1);
  pods.Put({.name = "new", .ready_since = internal::UnixNow() + skew});
  CHECK(weights.Next() < 1);
  CHECK(Eventually([&] { return weights.EndsWith(1); }));
  const std::vector<double> seen = weights.all();
  CHECK(std::is_sorted(seen.begin() + 1, seen.end()));
  CHECK(Alike(PlayedPods::Picked(selector), {{"127.0.1.1:80", .5}, {"127.0.1.2:80", .5}}));
}

TEST_CASE("a selector and a resolver that live through any changes agree with a fresh plan") {
  const Choices values{{"split", {"", "2=10", "1=0,3=50", "2=x", "1=20,2=20,3=20"}},
                       {"aborted", {"", "", "2", "1,3"}},
                       {"promoted", {"", "2", "3"}},
                       {"retired", {"", "1", "1,2"}},
                       {"max-load", {"", "1", "off"}},
                       {"port", {"", "2", "web", "none"}},
                       {"warmup", {"", "4000s"}}};
  const Lines ports{
      R"([{"address":":80"}])",
      R"([{"address":":1","metadata":{"port":"grpc"}},{"address":":2","metadata":{"port":"web"}}])"};
  for (int seed = 0; seed < 8; ++seed) {
    Dice dice(seed);
    PlayedPods pods({{"p0"}});
    const Selector selector = Must(Selector::Create(pods.registry, "s"));
    TargetResolver resolver({"s"});
    for (int step = 0; step < 40; ++step) {
      INFO("seed " << seed << ", step " << step);
      if (dice.Roll(2) == 0) pods.SetPolicy(dice.Draw(values));
      const std::array healths{kReady, kReady, kReady, kFailsProbe, kSilent};
      pods.Put({.name = Cat("p", dice.Roll(6)),
                .version = Cat(1 + dice.Roll(3)),
                .metadata = dice.Draw({{"podreg.share", {"0", "10", "x"}}}),
                .health = healths.at(dice.Roll(healths.size())),
                .nodes = dice.OneOf(ports),
                .ready_since = internal::UnixNow() - static_cast<uint32_t>(dice.Roll(5) * 1000)});
      Parts planned;
      const Plan plan = pods.PlanFor();
      for (const PlanGroup& group : plan.groups) {
        for (const PlannedNode& one : group.nodes) {
          if (one.share > 0) planned[one.node->address] = one.share;
        }
      }
      CHECK(Alike(PlayedPods::Callable(Must(resolver.Resolve(*pods.registry))), planned));
      CHECK((planned.empty() ? !selector.Pick().ok()
                             : PlayedPods::Near(PlayedPods::Picked(selector, 300), planned, .06)));
    }
  }
}

}  // namespace
}  // namespace podreg::test
