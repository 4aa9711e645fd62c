// Real containers under a real kubelet, with the shipped manifests.
#include "test/node/node.h"

namespace podreg::test {
namespace {

const Lines kCreated{"create"};
const Lines kCreatedAgain{"create", "delete", "create"};

std::string Announcing(const std::string& name) {
  return "exec podreg run " + name + " --address :80 --drain 0s -- sleep inf";
}

TEST_CASE_METHOD(OnNode, "after kill -9 an entry is live only if the new process announces it") {
  AddPod("again", Cat("containers: [", Container("app", Announcing("again")), "]"));
  AddPod("once", Cat("volumes: [{name: v, emptyDir: {}}], containers: [",
                     Container("app", "mkdir /v/ran || exec sleep inf; " + Announcing("once"),
                               "volumeMounts: [{name: v, mountPath: /v}]"),
                     "]"));
  for (const char* pod : {"again", "once"}) {
    REQUIRE(History(pod, kCreated) == kCreated);
    KillContainer(pod);
  }
  for (const char* pod : {"again", "once"}) AwaitRestart(pod);
  CHECK(History("again", kCreatedAgain) == kCreatedAgain);
  CHECK(History("once", {"delete"}) == Lines{"create", "delete"});
  CHECK(Address("once").empty());
}

TEST_CASE_METHOD(OnNode, "a liveness probe's restart is one delete and one create") {
  // Whether the process or its status comes first is a race, so several pods run it.
  const Lines pods{"a", "b", "c", "d", "e"};
  for (const std::string& pod : pods) {
    AddPod(pod, Cat("containers: [",
                    Container("app", Announcing(pod),
                              "livenessProbe: {exec: {command: [test, '!', -e, /tmp/sick]}, "
                              "periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1}"),
                    "]"));
  }
  for (const std::string& pod : pods) REQUIRE(History(pod, kCreated) == kCreated);
  for (const std::string& pod : pods) Kubectl({"exec", pod, "--", "touch", "/tmp/sick"});
  for (const std::string& pod : pods) {
    AwaitRestart(pod);
    Await("the node", [&] { return !Address(pod).empty(); });
  }
  // Results come in order, so once this one is in, all of theirs are.
  AddPod("marker", Cat("containers: [", Container("app", Announcing("marker")), "]"));
  REQUIRE(History("marker", kCreated) == kCreated);
  for (const std::string& pod : pods) CHECK(History(pod, kCreated) == kCreatedAgain);
}

TEST_CASE_METHOD(OnNode, "an entry is stamped again after a sidecar's restart") {
  AddPod("p", Cat("containers: [", Container("app", Announcing("s")), ", ",
                  Container("sidecar", "exec sleep inf"), "]"));
  REQUIRE(History("p", kCreated) == kCreated);
  KillContainer("p", 1);
  AwaitRestart("p", 1);
  CHECK(History("p", kCreatedAgain) == kCreatedAgain);
  CHECK(Status("p", "containerStatuses/0/restartCount") == "0");
}

TEST_CASE_METHOD(OnNode, "what an init container registers follows the pod into a new sandbox") {
  AddPod("p", Cat("initContainers: [", Container("init", "podreg register s --address :80"),
                  "], containers: [", Container("app", "exec sleep 1000", ""),
                  "], terminationGracePeriodSeconds: 1"));
  REQUIRE(History("p", kCreated) == kCreated);
  const std::string first_ip = Status("p", "podIP");
  CHECK(Address("s") == first_ip + ":80");
  const std::string id = Status("p", "containerStatuses/0/containerID");
  Kill(JsonAt(
      MustRun(Inside({"ctr", "-n", "k8s.io", "containers", "info", id.substr(id.rfind('/') + 1)})),
      "Spec/annotations/io.kubernetes.cri.sandbox-id"));
  AwaitRestart("p");
  const std::string second_ip = Status("p", "podIP");
  REQUIRE(second_ip != first_ip);
  CHECK(Address("s") == second_ip + ":80");
  CHECK(Eventually([&] {
    return JsonAt(watch->lines().back(), "service/nodes/0/address") == second_ip + ":80";
  }));
}

TEST_CASE_METHOD(OnNode, "a pod finds itself whatever its host name") {
  AddPod("other", Cat("containers: [", Container("app", "exec sleep inf"), "]"));
  AddPod("named",
         Cat("hostname: other, containers: [", Container("app", Announcing("named")), "]"));
  AddPod("host",
         Cat("hostNetwork: true, containers: [", Container("app", Announcing("host")), "]"));
  for (const char* pod : {"named", "host"}) CHECK(History(pod, kCreated) == kCreated);
  CHECK(Address("host") == "192.0.2.1:80");
  CHECK(History("other", {}).empty());
}

TEST_CASE_METHOD(OnNode, "as process 1, run reaps orphans and passes on signals") {
  AddPod(
      "p",
      Cat("containers: [",
          Container(
              "app",
              R"(exec podreg run s --address :80 -- sh -c "(sleep 0.1 &); trap \"echo power\" PWR; echo up; while :; do sleep 1; done")"),
          "]"));
  Await("the command",
        [&] { return Run(Inside({"kubectl", "-n", space, "logs", "p"})).out == "up\n"; });
  Kubectl({"exec", "p", "--", "kill", "-PWR", "1"});
  CHECK(Eventually([&] { return Contains(Kubectl({"logs", "p"}), "power"); }));
  CHECK(
      Eventually([&] { return !Contains(Kubectl({"exec", "p", "--", "ps", "-o", "stat"}), "Z"); }));
}

}  // namespace
}  // namespace podreg::test
