// Three releases of one service under steady gRPC load, directed by its policy alone.
#include <cmath>
#include <map>
#include <span>

#include "test/node/node.h"

namespace podreg::test {
namespace {

// The load limit is then half of all calls for one pod.
constexpr int kReplicas = 6;

struct Releasing : OnNode {
  // Each server answers "VERSION at IP".
  void Deploy(const std::string& name, const std::string& version, int replicas) const {
    Apply(Cat(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: ", name,
        "}, spec: {replicas: ", replicas, ", selector: {matchLabels: {app: ", name,
        "}}, template: {metadata: {labels: {app: ", name,
        "}, annotations: {podreg/names: greeter}}, spec: {serviceAccountName: podreg, containers: "
        "[{name: server, image: 'greeter:1', "
        "command: [greeter_server, '",
        version,
        "', $(IP), '50051'], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}], "
        "readinessProbe: {grpc: {port: 50051}, periodSeconds: 1, timeoutSeconds: 3}}]}}}}"));
    AwaitRollout(name);
  }
  void AwaitRollout(const std::string& name) const {
    Kubectl({"rollout", "status", "--timeout=100s", "deployment/" + name});
  }

  Outcome Podreg(Argv arguments) const {
    arguments.insert(arguments.begin(), {"podreg", "-n", space});
    return Run(Inside(arguments));
  }
  void Direct(const Argv& arguments) const {
    const Outcome outcome = Podreg(arguments);
    INFO(outcome.err);
    REQUIRE(outcome.code == 0);
  }

  std::string PodsOf(const std::string& name) const {
    return Kubectl({"get", "pods", "-l", "app=" + name, "-o", "jsonpath={..uid} {..restartCount}"});
  }

  // Until each client's last 1,000 calls, all made from now on, are within five standard
  // deviations.
  void AwaitParts(const std::map<std::string, double>& parts) {
    constexpr long kCalls = 1000;
    std::map<std::string, size_t> before;
    for (const auto& [name, log] : logs) before[name] = log.lines().size();
    for (const auto& [name, log] : logs) {
      INFO(name);
      REQUIRE(Eventually([&, &name = name, &log = log] {
        std::this_thread::sleep_for(200ms);
        const Lines lines = log.lines();
        if (lines.size() < before[name] + kCalls) return false;
        std::map<std::string, double> counts;
        for (const std::string& line : std::span(lines).last(kCalls))
          ++counts[line.substr(0, line.find(' '))];
        return std::ranges::equal(counts, parts, [&](const auto& got, const auto& part) {
          const double mean = part.second * kCalls;
          return got.first == part.first &&
                 std::abs(got.second - mean) <= 5 * std::sqrt(mean * (1 - part.second));
        });
      }));
    }
  }

  long CallsTo(const std::string& version) const {
    long calls = 0;
    for (const auto& [name, log] : logs)
      calls += std::ranges::count_if(
          log.lines(), [&](const std::string& line) { return line.starts_with(version + " "); });
    return calls;
  }

  // The most that one pod had of any 2,000 calls in a row.
  static double HeaviestLoad(const Lines& answers) {
    constexpr size_t kWindow = 2000;
    std::map<std::string_view, int> counts;
    int most = 0;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (i >= kWindow) --counts[answers[i - kWindow]];
      most = std::max(most, ++counts[answers[i]]);
    }
    return static_cast<double>(most) / kWindow;
  }

  std::map<std::string, Process> logs;
};

TEST_CASE_METHOD(Releasing, "a promotion, an abort, a rolling update and its undo fail no call") {
  Apply(ReadFile(SourcePath("docs/deploy/podregd.yaml")));
  Deploy("first", "1", kReplicas);
  AwaitRollout("podregd");
  Apply(Clients());
  Kubectl({"wait", "--for=condition=Ready", "pod/clients"});
  for (const char* name : {"direct", "reader", "xds"})
    logs.try_emplace(name, Inside({"kubectl", "-n", space, "logs", "clients", "-f", "-c", name}));
  AwaitParts({{"1", 1}});

  Direct({"split", "greeter", "2=0"});
  Deploy("main", "2", 1);
  const std::string pods = PodsOf("first") + PodsOf("main");
  AwaitParts({{"1", 1}});
  CHECK(CallsTo("2") == 0);
  Direct({"split", "greeter", "2=10"});
  AwaitParts({{"1", .9}, {"2", .1}});
  Direct({"split", "greeter", "2=50"});
  AwaitParts({{"1", .5}, {"2", .5}});
  CHECK(Podreg({"promote", "greeter", "2"}).code == 2);
  Direct({"split", "greeter", "2=90", "--force"});
  AwaitParts({{"1", .5}, {"2", .5}});
  CHECK(PodsOf("first") + PodsOf("main") == pods);
  Deploy("main", "2", kReplicas);
  Direct({"promote", "greeter", "2"});
  AwaitParts({{"2", 1}});
  Kubectl({"delete", "deployment/first"});

  Direct({"split", "greeter", "3=10"});
  Deploy("canary", "3", 1);
  AwaitParts({{"2", .9}, {"3", .1}});
  Direct({"abort", "greeter", "3"});
  AwaitParts({{"2", 1}});
  const long until_the_abort = CallsTo("3");
  const std::string policy = Podreg({"policy", "greeter"}).out;
  Kubectl({"rollout", "restart", "deployment/canary"});
  AwaitRollout("canary");
  AwaitParts({{"2", 1}});
  CHECK(Contains(Podreg({"route", "greeter"}).out, "left out: its version is aborted"));

  Deploy("main", "4", kReplicas);
  AwaitParts({{"4", 1}});
  Kubectl({"rollout", "undo", "deployment/main"});
  AwaitRollout("main");
  // Calls could still fail as the last old server exits.
  Await("the old pods to go", [&] {
    return std::ranges::count(Kubectl({"get", "pods", "-l", "app=main", "-o", "name"}), '\n') ==
           kReplicas;
  });
  AwaitParts({{"2", 1}});

  CHECK(Podreg({"policy", "greeter"}).out == policy);
  CHECK(CallsTo("3") == until_the_abort);
  CHECK(CallsTo("failed") == 0);
  CHECK(PodsOf("main").ends_with(Repeat(" 0", kReplicas)));
  CHECK(Status("clients", "containerStatuses").find(R"("terminated")") == std::string::npos);
  for (const auto& [name, log] : logs) {
    const double heaviest = HeaviestLoad(log.lines());
    WARN(name << ": " << log.lines().size() << " calls; one pod had at most " << heaviest);
    // Five standard deviations above the limit.
    CHECK(heaviest <= (3. / kReplicas) + .056);
  }
}

}  // namespace
}  // namespace podreg::test
