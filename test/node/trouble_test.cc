// Where calls go while a real kubelet reports trouble, or reports nothing.
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "test/node/node.h"

namespace podreg::test {
namespace {

struct InTrouble : OnNode {
  Outcome Podreg(Argv arguments) const {
    arguments.insert(arguments.begin(), {"podreg", "-n", space});
    return Run(Inside(arguments));
  }

  // From the node's disk, as `kubectl logs` needs the kubelet.
  Lines Replies(const std::string& container) const {
    const std::string log = MustRun(Inside({"sh", "-c",
                                            Cat("sed -n 's/^[^ ]* stdout F //p' /var/log/pods/",
                                                space, "_clients_*/", container, "/0.log")}));
    return absl::StrSplit(log, '\n', absl::SkipEmpty());
  }
};

TEST_CASE_METHOD(InTrouble, "an announcer that waits in CrashLoopBackOff is fenced off") {
  AddPod("p", Cat("containers: [", Container("app", "exec podreg run s --address :80 -- sleep inf"),
                  "]"));
  Await("the entry", [&] { return !Address("s").empty(); });
  const auto container = [&] { return Status("p", "containerStatuses/0"); };
  std::string killed = "{}";
  std::string status;
  Outcome explained;
  // Each run is killed once it has announced, until a back-off lasts long enough to be looked at.
  const auto is_backing_off = [&] {
    status = container();
    explained = Podreg({"explain", "s", "--include-not-ready", "-o", "json"});
    if (container() != status) return false;
    const std::string id = JsonAt(status, "containerID");
    if (JsonAt(explained.out, "0/live") == "true" && id != JsonAt(killed, "containerID")) {
      killed = status;
      Kill(id);
    }
    return JsonAt(status, "state/waiting/reason") == "CrashLoopBackOff";
  };
  REQUIRE(Eventually(is_backing_off, 4min));
  for (const char* field : {"containerID", "restartCount"})
    CHECK(JsonAt(status, field) == JsonAt(killed, field));
  CHECK(JsonAt(explained.out, "0/live") == "false");
  CHECK(Contains(explained.out, "a container has stopped since it was announced"));
}

TEST_CASE_METHOD(InTrouble,
                 "calls go on when the kubelet stops, but not to a pod that had failed") {
  const auto server = [](const std::string& version, const std::string& more = "") {
    return Cat("terminationGracePeriodSeconds: 1, containers: [",
               Container("app", Cat("exec greeter_server ", version, " 0.0.0.0 50051"), more), "]");
  };
  for (const char* pod : {"a", "b"}) AddPod(pod, server(pod));
  AddPod("probe", server("probe", "readinessProbe: {exec: {command: ['false']}}"));
  AddPod("gate", "readinessGates: [{conditionType: x.io/gate}], " + server("gate"));
  Apply(ReadFile(SourcePath("docs/deploy/podregd.yaml")));
  Kubectl({"rollout", "status", "deployment/podregd"});
  Await("every entry", [&] {
    return !JsonAt(Podreg({"explain", "greeter", "-o", "json"}).out, "3").empty() &&
           Contains(Podreg({"route", "greeter"}).out, "50%");
  });
  const Lines clients{"direct", "reader", "xds"};
  Apply(Clients());
  Kubectl({"wait", "--for=condition=Ready", "pod/clients"});

  MustRun(Inside({"sh", "-c", "kill $(cat /mnt/kubelet.pid)"}));
  const absl::Cleanup restart = [&] {
    Run(Inside({"start", "kubelet"}));
    Run(Inside({"kubectl", "-n", space, "wait", "--for=condition=Ready", "--timeout=2m",
                "node/node", "pod/a"}));
  };
  REQUIRE(Eventually([&] { return Podreg({"get", "greeter"}).code == 3; }, 3min));
  const Outcome route = Podreg({"route", "greeter"});
  std::printf("%s", route.out.c_str());
  CHECK(route.code == 0);
  CHECK(Contains(route.out, "the kubelets of most pods are silent"));
  for (const std::string& client : clients) {
    INFO(client);
    const size_t before = Replies(client).size();
    Lines replies;
    Await("more calls", [&] { return (replies = Replies(client)).size() > before + 2000; });
    std::printf("%s: %zu calls\n", client.c_str(), replies.size());
    CHECK(std::set(replies.begin(), replies.end()) ==
          std::set<std::string>{"a at 0.0.0.0", "b at 0.0.0.0"});
  }
}

}  // namespace
}  // namespace podreg::test
