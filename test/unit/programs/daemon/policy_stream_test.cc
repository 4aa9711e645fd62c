// Policies on podregd's stream, with no socket between its two ends.
#include "podreg/registry/memory.h"
#include "podreg/registry/plan.h"
#include "registry/remote/mirror.h"
#include "registry/state/snapshot_control.h"
#include "test/unit/programs/daemon/in_process.h"

namespace podreg::test {
namespace {

// A reader that notes each state that it gets of the service "s".
struct PolicyReader {
  PolicyReader() {
    mirror.Add(follower);
    index.Subscribe(subscriber, {internal::kEveryKey}, false);
  }
  PolicyReader(const PolicyReader&) = delete;
  PolicyReader& operator=(const PolicyReader&) = delete;
  ~PolicyReader() { index.Subscribe(subscriber, {}, false); }

  void Connect(const std::string& hello, const std::string& events) {
    mirror.End(absl::OkStatus());
    mirror.Begin();
    Must(mirror.Feed(Cat("event: hello\ndata: ", hello, "\n\n", internal::kReplayEvent, events,
                         internal::HealthEvent({}), internal::kReplayedEvent)));
  }
  Plan PlanNow() { return MakePlan(index.Get("s")); }

  internal::Index index{{}, std::make_shared<internal::Counters>()};
  internal::Mirror mirror{index.counters()};
  internal::Mirror::Follower follower{.name = "", .index = index};
  std::vector<internal::StatePtr> states;
  internal::Index::Subscriber subscriber{.on_states = [this](auto changes) {
    for (const internal::StateChange& change : changes) states.push_back(change.after);
  }};
};

std::string PolicyLine(const std::string& members) {
  return Cat("event: policy\ndata: ", R"({"namespace":"ns","name":"s",)", members, "}\n\n");
}

std::string PutOf(const std::string& pod, uint32_t ready_since) {
  return Cat("event: put\ndata: ", R"(["micro.mu","ns",")", pod, R"(","",{"ready_since":)",
             ready_since, "}]\ndata: ", R"({"name":"s","nodes":[{"id":")", pod,
             R"(","address":"h:1"}]})", "\n\n");
}

TEST_CASE_METHOD(PolicyReader, "a reader never has a service's nodes without its policy",
                 "[http]") {
  const MemoryCluster cluster;
  const auto pod = Must(cluster.AddPod("p"));
  daemon::ReaderStreams streams(SourcesOf(pod).index, false);
  const daemon::EventStream stream =
      streams.Open(Anyone(), {}, {.dialects = {Dialect::kMicroMu}}, 15s, [] {});
  const auto pass_on = [&] {
    std::string bytes;
    for (daemon::StreamPart part; !part.is_all;) bytes += (part = stream()).bytes;
    Must(mirror.Feed(bytes));
    return bytes;
  };
  mirror.Begin();
  pass_on();
  const Service service{.name = "s", .nodes = {{.address = ":1"}}};
  // With many rounds between two reads, the stream merges its backlog.
  const int rounds = GENERATE(1, 100);
  for (const char* aborted : {"2", "", "3"}) {
    for (int round = 0; round < rounds; ++round) {
      Must(pod->Deregister(service));
      cluster.AnnotateService("s", "podreg/aborted",
                              *aborted != 0 ? std::optional(aborted) : std::nullopt);
      Must(pod->Register(service));
    }
    states.clear();
    pass_on();
    REQUIRE_FALSE(states.empty());
    for (const internal::StatePtr& state : states) {
      if (!state->claims.empty()) CHECK(*state->policy == Must(pod->GetPolicy("s")));
    }
  }
  cluster.AnnotateService("s", "podreg/abort", "4");
  CHECK_FALSE(Contains(pass_on(), "event: put"));
  CHECK(PlanNow().service_policy == Must(pod->GetPolicy("s")));
  cluster.AnnotateService("other", "podreg/aborted", "4");
  cluster.AnnotateService("s", "team", "shop");
  CHECK(pass_on().empty());
}

TEST_CASE_METHOD(PolicyReader, "a podregd that cannot follow policies undoes no abort", "[http]") {
  const std::string node = PutOf("a", 0);
  const std::string aborted = R"("holder":"h","values":{"aborted":"2"})";
  const std::string refused = R"("outdated":"it lacks a right")";
  Connect(R"({"policies":true})", PolicyLine(refused) + node);
  Connect(R"({"policies":true})", PolicyLine(aborted + "," + refused) + node);
  CHECK(PlanNow().service_policy.aborted.contains("2"));
  for (const auto& [hello, policy, cause] :
       {std::tuple("{}", std::string(), "too old"),
        std::tuple(R"({"policies":true})", PolicyLine(refused), "lacks a right")}) {
    Connect(R"({"policies":true})", PolicyLine(aborted) + node);
    CHECK(PlanNow().service_policy.outdated.empty());
    Connect(hello, policy + node);
    Must(mirror.Feed(policy + PutOf("b", 0)));
    CHECK(PlanNow().service_policy.aborted.contains("2"));
    CHECK(Contains(PlanNow().service_policy.outdated, cause));
  }
  Connect(R"({"policies":true})", node);
  CHECK(PlanNow().service_policy == Policy());
}

TEST_CASE_METHOD(PolicyReader, "a reader warms nodes up by podregd's clock", "[http]") {
  const uint32_t their_time =
      internal::UnixNow() + static_cast<uint32_t>(GENERATE(0, 86'400, -86'400));
  Connect(Cat(R"({"policies":true,"time":)", their_time, "}"),
          PolicyLine(R"("holder":"h","values":{"warmup":"4000s"})") +
              PutOf("a", their_time - 2500) + PutOf("b", their_time - 5000));
  const Plan plan = PlanNow();
  CHECK(plan.groups.at(0).nodes.at(0).weight == .5);
  CHECK(plan.groups.at(0).nodes.at(1).weight == 1);
}

}  // namespace
}  // namespace podreg::test
