// podreg top and podreg rollout, under a stock client's calls.
#include "absl/strings/str_join.h"
#include "test/cluster/plugins/fleet.h"
#include "test/cluster/policies.h"

namespace podreg::test {
namespace {

struct Releasing : Fleet {
  Releasing() {
    space.Grant("", "services", R"(["create","patch"])");
    for (const char* pod : {"old-a", "old-b"}) Add(pod, "1", {});
    LaunchReady();
    Call("greeter");
  }

  void Call(const std::string& target, const char* mode = "steady") {
    const Stack stack = StacksOf(Clients::kCpp).back();
    clients.emplace_back(stack.With({target, mode, "10000"}), stack.options)
        .AwaitOutput("127.0.0.1");
  }

  Argv Command(Argv arguments) const {
    arguments.insert(arguments.end(), {"--daemon", Url("")});
    return InCluster::Podreg(arguments);
  }

  Process& RollOut(Argv options) {
    options.insert(options.begin(), {"rollout", "greeter", "2"});
    return rollout.emplace(Command(options));
  }

  // Whether it exits with `code`, and has said `part`.
  bool Ends(int code, const std::string& part) {
    const int given = rollout->Wait();
    UNSCOPED_INFO("exit " << given << "\n" << rollout->out() << rollout->err());
    return given == code && Contains(rollout->out() + rollout->err(), part);
  }

  std::string Stored() const {
    return JsonAt(Podreg({"policy", "greeter", "-o", "json"}), "values");
  }

  std::optional<Process> rollout;
};

TEST_CASE_METHOD(Releasing,
                 "top shows planned and measured parts, failures, and what it leaves out",
                 "[rollout]") {
  Podreg({"split", "greeter", "2=25", "3=0"});
  Add("new", "2", {}).finds_nothing = .5;
  Add("idle", "3", {});
  Call("greeter@3");
  clients.front().AwaitOutput("failed with code 5");
  std::string json;
  CHECK(Eventually([&] {
    json = MustRun(Command({"top", "greeter", "--window", "3s", "-o", "json"}));
    const auto number = [&](const char* path) { return std::stod(JsonAt(json, path)); };
    return number("1/calls") > 100 && std::abs(number("1/measured") - .25) < .05 &&
           std::abs((number("1/failed") / number("1/calls")) - .5) < .1;
  }));
  CHECK(JsonAt(json, "0/planned") == "0.75");
  CHECK(JsonAt(json, "0/failed") == "0");
  CHECK(JsonAt(json, "2") == R"({"version":"3","planned":0,"measured":0,"calls":0,"failed":0})");

  Process watch(Command({"top", "greeter", "--watch"}));
  for (const char* part :
       {"VERSION   PLANNED   MEASURED   CALLS   FAILED", "calls to targets that name a version",
        "Not counted: callers that do not go through podregd"})
    watch.AwaitOutput(part);
  Podreg({"abort", "greeter", "2"});
  for (const char* part : {"aborted", "The plan changed"}) watch.AwaitOutput(part);
  CHECK(Refused(Run(Command({"top", "greter"})), 3, "greter"));
  CHECK(Refused(Run(InCluster::Podreg({"top", "greeter"})), 2, "--daemon"));
  daemon.reset();
  watch.AwaitOutput("trying again");
  CHECK(Refused(Run(Command({"top", "greeter"})), 1, "cannot read from podregd"));
  watch.Signal(SIGINT);
  CHECK(watch.Wait() == 0);
}

TEST_CASE_METHOD(Releasing,
                 "a rollout waits for its pods, its replicas and its check, and promotes",
                 "[rollout]") {
  for (const char* pod : {"old-c", "old-d"}) Add(pod, "1", {});
  // Every status but OK is a failure, on both sides.
  for (auto& [pod, replica] : replicas) replica.finds_nothing = .2;
  // Last week's release of this version was undone.
  AnnotateService(space, "greeter", {{"podreg/promoted", "2"}, {"podreg/retired", "1"}});
  const TempDir dir;
  RollOut({"--steps", "25,100", "--hold", "1s", "--check",
           Cat("echo at $PODREG_SHARE; test -e ", dir / "fine")})
      .AwaitOutput("has no live node");
  CHECK(Stored() == R"({"retired":"1","split":"2=0"})");
  Add("new-a", "2", {}).finds_nothing = .2;
  rollout->AwaitOutput("--check exited with 1");
  CHECK(Stored() == R"({"retired":"1","split":"2=25"})");
  dir.Write("fine", "");
  rollout->AwaitOutput("that part needs 2 replicas, and it has 1");
  CHECK(Stored() == R"({"retired":"1","split":"2=25"})");
  Add("new-b", "2", {}).finds_nothing = .2;
  CHECK(Ends(0, "the rest, before: "));
  CHECK(Contains(rollout->err(), "at 100\n"));
  CHECK(Stored() == R"({"promoted":"2","retired":"1"})");
  RollOut({});
  CHECK(Ends(0, "promoted already"));
}

TEST_CASE_METHOD(Releasing, "a version that fails is aborted within its first step, and stays so",
                 "[rollout]") {
  // A share that is left over, with no pod, is no step to go on from.
  Podreg({"split", "greeter", "2=100"});
  RollOut({"--hold", "1h"}).AwaitOutput("has no live node");
  Replica& canary = Add("new", "2", {});
  canary.finds_nothing = .48;
  CHECK(Ends(1, "fails clearly more often than the rest; version 2: "));
  const std::string aborted = R"({"aborted":"2","split":"2=5"})";
  CHECK(Stored() == aborted);
  CHECK(Refused(Run(Command({"rollout", "greeter", "2"})), 2, "--again"));
  CHECK(Stored() == aborted);
  REQUIRE(EachMakes(1000, [](const Lines& lines) {
    return std::ranges::count(lines, "failed with code 5") == 0;
  }));

  canary.finds_nothing = 0;
  RollOut({"--again", "--steps", "50", "--hold", "0", "-o", "json"});
  CHECK(Ends(0, R"({"event":"promoted","share":1,)"));
}

TEST_CASE_METHOD(Releasing, "a version that is dead but listed is aborted, though no call fails",
                 "[rollout]") {
  Add("new", "2", {}).Die();
  RollOut({"--steps", "25,100", "--hold", "0"});
  CHECK(Ends(1, "gets clearly less than its part"));
  CHECK(Failures().empty());
}

TEST_CASE_METHOD(Releasing, "a rollout goes on from the policy, and yields to whoever changes it",
                 "[rollout]") {
  Add("new", "2", {});
  const Argv slowly{"--steps", "10,30,60", "--hold", "1h"};
  RollOut(slowly).AwaitOutput("holding");
  rollout->Signal(SIGTERM);
  CHECK(Ends(128 + SIGTERM, "stays at 10%"));
  Podreg({"split", "greeter", "2=20"});
  RollOut(slowly).AwaitOutput("20%  resumed");
  rollout->Signal(SIGKILL);
  CHECK(Stored() == R"({"split":"2=20"})");

  RollOut(slowly).AwaitOutput("holding");
  Podreg({"policy", "greeter", "retries=1"});
  Podreg({"split", "greeter", "2=15"});
  CHECK(Ends(1, "someone else has set its share to 15%"));
  CHECK(Stored() == R"({"retries":"1","split":"2=15"})");

  RollOut(slowly).AwaitOutput("holding");
  Podreg({"split", "greeter", "3=5"});
  Podreg({"split", "greeter", "1=100", "3=0"});
  CHECK(Ends(1, "someone else has given its part to other versions"));
  Podreg({"split", "greeter", "2=15", "--clear"});
  Await("podregd", [&] { return Contains(Get("/v1/routes").body, R"("split":"2=15")"); });

  // It learns of this abort only as it writes the next step.
  const std::string aborts = absl::StrJoin(InCluster::Podreg({"abort", "greeter", "2"}), " ");
  RollOut({"--steps", "15,60", "--hold", "0", "--min-calls", "1", "--check", aborts});
  relay.Freeze();
  CHECK(Ends(1, "someone else has aborted it"));
  CHECK(Stored() == R"({"aborted":"2","retries":"1","split":"2=15"})");
}

TEST_CASE_METHOD(Releasing, "no step passes in silence, or with podregd out of reach",
                 "[rollout]") {
  const bool is_silent = GENERATE(true, false);
  Podreg({"split", "greeter", "2=50"});
  Add("new", "2", {});
  if (is_silent) {
    clients.clear();
  } else {
    daemon.reset();
  }
  RollOut({"--hold", "0", "--timeout", "4s"});
  CHECK(Ends(1, is_silent ? "--min-calls 100" : "cannot read from podregd"));
  CHECK(Stored() == R"({"aborted":"2","split":"2=50"})");
}

TEST_CASE_METHOD(Releasing, "a rollout that is mistyped is refused, with nothing written",
                 "[rollout]") {
  Add("new", "2", {});
  for (const auto& [words, cause] : std::vector<std::pair<Argv, std::string>>{
           {{"greeter", "2", "--steps", "25,5"}, "must rise"},
           {{"greeter", "2", "--steps", "0,100"}, "must rise"},
           {{"greeter", "2", "--steps", "5,250"}, "from 0 to 100"},
           {{"greeter", "2", "--steps", ","}, "must rise"},
           {{"greeter", "2", "--steps", "0.25,0.5,1"}, "in percent"},
           {{"greeter", "2", "--min-calls", "0"}, "--min-calls"},
           {{"greeter", "2", "--hold", "5m", "--timeout", "1m"}, "no step could pass"},
           {{"greeter", "2", "--check", ""}, "empty"},
           {{"greeter", "v2"}, "but some have \"2\""},
           {{"greter", "2"}, "it has no pod and no policy"}}) {
    Argv argv{"rollout"};
    argv.insert(argv.end(), words.begin(), words.end());
    CHECK(Refused(Run(Command(argv)), 2, cause));
  }
  CHECK(Refused(Run(InCluster::Podreg({"rollout", "greeter", "2"})), 2, "--daemon"));
  for (int pod = 0; pod < 8; ++pod) Add(Cat("rolled-", pod), "2", {});
  CHECK(Refused(Run(Command({"rollout", "greeter", "2"})), 2, "would get 33.33% of the calls"));
  CHECK(Stored() == "{}");
  Podreg({"split", "greeter", "1=5"});
  CHECK(
      Refused(Run(Command({"rollout", "greeter", "2"})), 2, "no other version can take the rest"));
  CHECK(Stored() == R"({"split":"1=5"})");
}

TEST_CASE_METHOD(Releasing, "callers whose filter leaves the version out do not get it aborted",
                 "[rollout]") {
  SetOnVersion("1", {{"tier", "gold"}});
  Add("new", "2", {});
  clients.clear();
  Call("greeter(tier=gold)");
  Call("greeter", "slow");
  RollOut({"--steps", "50", "--hold", "18s", "--min-calls", "10"});
  CHECK(Ends(0, "promoted"));
}

}  // namespace
}  // namespace podreg::test
