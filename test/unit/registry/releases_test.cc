// Ordinary releases, and the changes that are refused, through the memory backend.
#include <future>

#include "podreg/registry/memory.h"
#include "podreg/registry/selector.h"
#include "registry/policy/stored_policy.h"
#include "registry/sources/memory_services.h"
#include "test/unit/registry/fleets.h"

namespace podreg::test {
namespace {

// Deployments of the service "s", an operator, and a caller that lives through it all.
struct Shop {
  void AddPod(const std::string& deployment, const std::string& version) {
    const std::string pod = Cat(deployment, "-", ++pods_made);
    Must(Must(cluster.AddPod(pod))
             ->Register({.name = "s", .version = version, .nodes = {{.address = ":80"}}}));
    deployments[deployment].push_back(pod);
  }
  void RemoveOldest(const std::string& deployment) {
    Lines& pods = deployments.at(deployment);
    Must(cluster.RemovePod(pods.front()));
    pods.erase(pods.begin());
  }
  void Deploy(const std::string& deployment, const std::string& version, int count) {
    for (int i = 0; i < count; ++i) AddPod(deployment, version);
  }
  void Delete(const std::string& deployment) {
    while (!deployments.at(deployment).empty()) RemoveOldest(deployment);
  }

  // Replaces the oldest pods, each by surging. No step may leave a caller without a node.
  void Roll(const std::string& deployment, const std::string& version, size_t count = SIZE_MAX) {
    for (size_t left = std::min(count, deployments.at(deployment).size()); left > 0; --left) {
      AddPod(deployment, version);
      CheckLoad();
      RemoveOldest(deployment);
      CheckLoad();
    }
  }

  void CheckLoad() const {
    const Plan plan = MakePlan(Must(console->GetForCalls("s")));
    REQUIRE_FALSE(plan.groups.empty());
    size_t largest = 0;
    for (const PlanGroup& group : plan.groups) largest = std::max(largest, group.nodes.size());
    for (const auto& [node, part] : PartsOf(plan))
      CHECK(part <= (3. / static_cast<double>(largest)) + 1e-9);
  }

  // Whether the caller's picks go to these versions.
  bool Gets(const Parts& expected) const {
    Parts parts;
    for (int i = 0; i < 1000; ++i) parts[Must(caller.Pick()).version()] += .001;
    return Alike(parts, expected, .01);
  }

  void Do(const PolicyChange& change) const { Must(console->ChangePolicy("s", change)); }
  void Split(const std::string& version, double share) const { Do(SplitCalls{{{version, share}}}); }
  Metadata Values() const { return Must(console->GetPolicy("s")).values; }

  ErrorCheck Refuses(const PolicyChange& change, const std::string& cause) const {
    const Policy before = Must(console->GetPolicy("s"));
    const ErrorCheck check =
        Fails(console->ChangePolicy("s", change), Code::kInvalidArgument, cause);
    CHECK(Must(console->GetPolicy("s")) == before);
    return check;
  }

  const MemoryCluster cluster;
  const std::shared_ptr<Registry> console = Must(cluster.AddPod("console"));
  const Selector caller = Must(Selector::Create(Must(cluster.AddPod("caller")), "s"));
  std::map<std::string, Lines> deployments;
  int pods_made = 0;
};

TEST_CASE_METHOD(Shop, "blue and green are reused for three releases") {
  std::string live = "blue";
  std::string idle = "green";
  Deploy(live, live, 3);
  Split(idle, 0);
  Deploy(idle, idle, 3);
  for (int release = 0; release < 3; ++release) {
    Roll(idle, idle);
    CHECK(Gets({{live, 1}}));
    Split(idle, 10);
    CHECK(Gets({{live, .9}, {idle, .1}}));
    Do(PromoteVersion{idle});
    std::swap(live, idle);
    CHECK(Gets({{live, 1}}));
    CHECK(Values() == Metadata{{"promoted", live}, {"retired", idle}});
  }
}

TEST_CASE_METHOD(Shop, "an undo after a promotion needs no cleaning up before the next canary") {
  Deploy("main", "1", 4);
  Split("2", 10);
  Deploy("canary", "2", 2);
  Do(PromoteVersion{"2"});
  Roll("main", "2");
  Delete("canary");
  Roll("main", "1");
  CHECK(Gets({{"1", 1}}));
  const std::string next = GENERATE("3", "2");
  Split(next, 5);
  Deploy("canary", next, 2);
  CHECK(Gets({{"1", .95}, {next, .05}}));
  Do(PromoteVersion{next});
  CHECK(Gets({{next, 1}}));
  CHECK(Values() == Metadata{{"promoted", next}, {"retired", "1"}});
}

TEST_CASE_METHOD(Shop, "Git restores an old split, and undoes no abort and no promotion") {
  const auto sync = [&] { cluster.AnnotateService("s", "podreg/split", "1=90,2=10"); };
  Deploy("main", "1", 3);
  sync();
  Deploy("canary", "2", 1);
  CHECK(Gets({{"1", .9}, {"2", .1}}));
  Do(AbortVersion{"2"});
  sync();
  CHECK(Gets({{"1", 1}}));
  Do(PromoteVersion{"2"});
  sync();
  CHECK(Gets({{"2", 1}}));
  Split("3", 20);
  Deploy("next", "3", 1);
  CHECK(Gets({{"2", .8}, {"3", .2}}));
  Do(PromoteVersion{"3"});
  sync();
  CHECK(Gets({{"3", 1}}));
  CHECK(Must(console->GetPolicy("s")).holder == "s");
}

TEST_CASE_METHOD(Shop, "two canaries run at once") {
  Deploy("main", "1", 3);
  Do(SplitCalls{{{"a", 10}, {"b", 5}, {"dark", 0}}});
  for (const char* version : {"a", "b", "dark"}) Deploy(version, version, 1);
  Split("b", 20);
  CHECK(Gets({{"1", .7}, {"a", .1}, {"b", .2}}));
  Do(AbortVersion{"a"});
  CHECK(Gets({{"1", .8}, {"b", .2}}));
  Split("a", 0);
  CHECK(Values().at("aborted") == "a");
  Split("a", 1);
  CHECK(Gets({{"1", .79}, {"a", .01}, {"b", .2}}));
  Do(PromoteVersion{"b"});
  CHECK(Gets({{"b", 1}}));
  CHECK(Values() == Metadata{{"promoted", "b"}, {"retired", "1,a"}, {"split", "dark=0"}});
  Delete("main");
  Do(PromoteVersion{"dark"});
  CHECK(Values() == Metadata{{"promoted", "dark"}, {"retired", "a,b"}});
}

TEST_CASE_METHOD(Shop,
                 "an abort in the middle of a rolling update holds for the pods that follow") {
  Deploy("main", "1", 4);
  Roll("main", "2", 2);
  CHECK(Gets({{"1", .5}, {"2", .5}}));
  Do(AbortVersion{"2"});
  Roll("main", "2", 1);
  CHECK(Gets({{"1", 1}}));
  if (GENERATE(false, true)) {
    Roll("main", "2", 1);
    CHECK(Gets({{"2", 1}}));
  }
  AddPod("main", "1");
  CHECK(Gets({{"1", 1}}));
  Roll("main", "1");
  Roll("main", "3");
  CHECK(Gets({{"3", 1}}));
}

TEST_CASE_METHOD(Shop, "a promotion retires a version that has no part only for the moment") {
  Deploy("main", "1", 2);
  Deploy("sick", "0", 1);
  Must(cluster.SetReady(deployments.at("sick").front(), false));
  Deploy("plain", "", 1);
  Deploy("green", "2", 2);
  Split("2", 100);
  Do(PromoteVersion{"2"});
  Must(cluster.SetReady(deployments.at("sick").front(), true));
  CHECK(Gets({{"2", 1}}));
  CHECK(Values().at("retired") == "(unversioned),0,1");
  Do(AbortVersion{"2"});
  CHECK(Gets({{"1", .5}, {"0", .25}, {"", .25}}));
}

TEST_CASE_METHOD(Shop, "a promotion leaves no 0 on the version that it takes over from") {
  Deploy("blue", "1", 3);
  Do(SplitCalls{{{"2", 0}, {"3", 0}}});
  Deploy("green", "2", 3);
  Deploy("dark", "3", 1);
  Do(SplitCalls{{{"1", 0}, {"2", 100}}});
  Do(PromoteVersion{"2"});
  CHECK(Values() == Metadata{{"promoted", "2"}, {"retired", "1"}, {"split", "3=0"}});
  if (GENERATE(false, true)) {
    Do(AbortVersion{"2"});
  } else {
    Delete("blue");
    Roll("green", "1");
  }
  CHECK(Gets({{"1", 1}}));
}

TEST_CASE_METHOD(Shop, "an abort goes back to a version that served under its pods' own 0") {
  Must(Must(cluster.AddPod("old"))
           ->Register({.name = "s",
                       .version = "2",
                       .metadata = {{"podreg.share", "0"}},
                       .nodes = {{.address = ":80"}}}));
  Do(PromoteVersion{"2"});
  Deploy("next", "3", 1);
  Do(PromoteVersion{"3"});
  Do(AbortVersion{"3"});
  CHECK(Gets({{"2", 1}}));
}

TEST_CASE_METHOD(Shop, "an abort holds when Git brings a new holder, and can still be lifted") {
  Deploy("main", "1", 3);
  Deploy("canary", "2", 1);
  cluster.AnnotateService("s", "team", "shop");
  for (const char* version : {"2", "7"}) Do(AbortVersion{version});
  cluster.AnnotateService("podreg-s", "podreg/service", "s");
  cluster.AnnotateService("podreg-s", "podreg/split", "2=10");
  CHECK(Gets({{"1", 1}}));
  CHECK(Contains(Must(console->GetPolicy("s")).problems.at(0), "is ignored but for its aborts"));
  Split("2", 20);
  CHECK(Gets({{"1", .8}, {"2", .2}}));
  CHECK(Values() == Metadata{{"split", "2=20"}, {"aborted", "7"}});
  CHECK(Must(console->GetPolicy("s")).problems.empty());
}

TEST_CASE_METHOD(Shop, "a change that the pods speak against is refused unless it is forced") {
  CHECK(Refuses(AbortVersion{"2"}, "no pod and no policy"));
  Deploy("main", "1.4.2", 9);
  CHECK(Refuses(AbortVersion{"1.4.2"}, "pods at 0 would take the calls"));
  CHECK(Refuses(SplitCalls{{{"1.4.2", 0}}}, "no live node above the share 0"));
  CHECK(Refuses(PromoteVersion{"2"}, "has no live node"));
  Deploy("canary", "2", 1);
  CHECK(Refuses(AbortVersion{"v2"}, R"(but some have "2")"));
  CHECK(Refuses(AbortVersion{"1.4"}, R"(but some have "1.4.2")"));
  CHECK(Refuses(
      SplitCalls{{{"2", 50}}},
      R"(cut version "2" from 50% to 33.33%; beside a group of 9 nodes that part needs 2 replicas, and it has 1)"));
  CHECK(Refuses(SplitCalls{{{"1.4.2", 10}}}, R"(cut version "2" from 90%)"));
  CHECK(Refuses(PromoteVersion{"2"}, "from 100% to 33.33%"));
  Must(cluster.SetReady(deployments.at("canary").front(), false));
  CHECK(Refuses(AbortVersion{"1.4.2"}, "so they would fail"));
  Must(cluster.SetReady(deployments.at("canary").front(), true));

  const PolicyOutcome tried =
      Must(console->ChangePolicy("s", SplitCalls{{{"2", 50}}}, {.dry_run = true, .force = true}));
  CHECK(MakePlan(tried.snapshot).groups.front().share == 1. / 3);
  CHECK(Values().empty());
  CHECK(Must(console->ChangePolicy("s", SplitCalls{{{"2", 50}}}, {.force = true})).policy ==
        tried.policy);
  CHECK(Gets({{"1.4.2", 2. / 3}, {"2", 1. / 3}}));
  // That cut is no reason against anything else.
  Split("3", 1);
  Do(SetPolicyKeys{{{"warmup", "1m"}}});
  Do(AbortVersion{"2"});
  CHECK_FALSE(Must(console->ChangePolicy("s", AbortVersion{"2"})).changed);
}

TEST_CASE_METHOD(Shop, "a value that cannot be read is refused even by force") {
  Deploy("main", "1", 1);
  for (const auto& [change, cause] : std::vector<std::pair<PolicyChange, std::string>>{
           {SplitCalls{{{"2", 101}}}, "not from 0 to 100"},
           {SplitCalls{{{"2", std::nan("")}}}, "not from 0 to 100"},
           {AbortVersion{"\xff"}, "not UTF-8"},
           {AbortVersion{Repeat("x", 5000)}, "past the limit"},
           {SetPolicyKeys{{{"warmup", "1m"}, {"retries", "9"}}}, "not a whole number from 0 to 4"},
           {SetPolicyKeys{{{"warmup", ""}}}, "give warmup-"},
           {SetPolicyKeys{{{"wramup", "1m"}}}, "it has max-load, zones"},
           {SetPolicyKeys{{{"service", "other"}}}, "no key"},
           {SetPolicyKeys{{{"aborted", "2"}}}, "podreg abort"}}) {
    CHECK(
        Fails(console->ChangePolicy("s", change, {.force = true}), Code::kInvalidArgument, cause));
  }
  CHECK(Must(console->GetPolicy("s")) == Policy());
}

TEST_CASE_METHOD(Shop, "a change keeps what it does not name as it is written") {
  Deploy("main", "1", 1);
  cluster.AnnotateService("s", "podreg/split", "3=$(SHARE), 2=10%");
  cluster.AnnotateService("s", "podreg/abort", "2 5");
  Split("2", 12.5);
  CHECK(Values() == Metadata{{"split", "2=12.5,3=$(SHARE)"}, {"aborted", "5"}});
  Do(SplitCalls{.clear = true});
  Do(SetPolicyKeys{{{"podreg/aborted", std::nullopt}}});
  CHECK(Must(console->GetPolicy("s")) == Policy());
}

TEST_CASE_METHOD(Shop, "each service gets a holder of its own, whatever its name") {
  cluster.AnnotateService("podreg-taken", "podreg/retries", "1");
  std::set<std::string> holders;
  for (const std::string& name : Lines{"s", "taken", "go.micro.srv.a", "go-micro-srv-a", "A",
                                       Repeat("x", 49) + "1", Repeat("x", 49) + "2"}) {
    const std::string holder =
        Must(console->ChangePolicy(name, AbortVersion{"2"}, {.force = true})).policy.holder;
    CHECK(holder.starts_with("podreg-"));
    CHECK(holder.size() <= 63);
    CHECK(holders.insert(holder).second);
    CHECK(Must(console->GetPolicy(name)).values == Metadata{{"aborted", "2"}});
  }
  CHECK(holders.contains("podreg-s"));
  CHECK(Must(console->GetPolicy("podreg-taken")).values == Metadata{{"retries", "1"}});
}

TEST_CASE_METHOD(Shop, "changes at the same moment all land") {
  Deploy("main", "1", 1);
  std::vector<std::future<absl::Status>> changes;
  changes.reserve(8);
  for (int i = 0; i < 8; ++i) {
    changes.push_back(std::async(std::launch::async, [this, i] {
      return console->ChangePolicy("s", AbortVersion{Cat("c", i)}).status();
    }));
  }
  for (auto& change : changes) Must(change.get());
  CHECK(Values().at("aborted") == "c0,c1,c2,c3,c4,c5,c6,c7");
}

TEST_CASE("a split that an abort overtakes does not lift it") {
  internal::MemoryServices services;
  services.Put("ns", "s", {{"podreg/split", "2=10"}});
  const auto overtake = [&] {
    services.Put("ns", "s", {{"podreg/aborted", "2"}});
    return Snapshot();
  };
  internal::StoredPolicy stored(services, "ns", "s");
  CHECK(Fails(stored.Change(SplitCalls{{{"2", 50}}}, {.force = true}, overtake),
              Code::kInvalidArgument, "someone has just aborted"));
  CHECK(Must(stored.Read()).values == Metadata{{"split", "2=10"}, {"aborted", "2"}});
}

}  // namespace
}  // namespace podreg::test
