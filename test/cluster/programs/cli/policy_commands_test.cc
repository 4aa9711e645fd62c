// podreg split, abort, promote and policy, under the shipped Roles; and route --watch.
#include <csignal>
#include <list>

#include "test/cluster/policies.h"
#include "test/cluster/workloads.h"

namespace podreg::test {
namespace {

struct Operating : Workloads {
  Operating() {
    Kubectl({"apply", "-f", SourcePath("docs/deploy/rbac.yaml")});
    space.AddAccount("operator");
    Kubectl({"create", "rolebinding", "operator", "--role=podreg-operator",
             Cat("--serviceaccount=", space.name(), ":operator")});
    const std::string token = space.IssueToken("operator");
    kubeconfig = cluster.Kubeconfig(token, space.name());
    Await("the Role",
          [&] { return cluster.Try("GET", space.Path("services"), "", token).code == 200; });
  }

  std::string Kubectl(Argv arguments, const std::string& input = "") const {
    arguments.insert(arguments.begin(), {"-n", space.name()});
    return cluster.Kubectl(arguments, input);
  }

  void AddPods() const {
    for (int i = 0; i < 4; ++i) space.AddPod(Cat("old", i), OfVersion("1", Cat("127.0.1.", i + 1)));
    space.AddPod("new", OfVersion("2", "127.0.2.1"));
  }

  Argv Command(Argv arguments) const {
    arguments.insert(arguments.begin(), {BuiltProgram("podreg"), "--kubeconfig", kubeconfig});
    return arguments;
  }
  Outcome Do(const Argv& arguments) const { return Run(Command(arguments)); }

  // Of the pod "new", in the route that the command prints.
  std::string ShareAfter(Argv arguments) const {
    arguments.insert(arguments.end(), {"-o", "json"});
    const std::string route = MustRun(Command(arguments));
    int index = 0;
    while (index < 5 && JsonAt(route, Cat(index, "/pod")) != "new") ++index;
    return JsonAt(route, Cat(index, "/share"));
  }

  std::string Services() const {
    return JsonAt(cluster.Call("GET", space.Path("services")), "items");
  }

  std::string kubeconfig;
};

TEST_CASE_METHOD(Operating, "each command prints the route that follows from it", "[policy]") {
  AddPods();
  CHECK(Contains(Do({"route", "s"}).out, "\nPolicy: none\n"));
  CHECK(ShareAfter({"split", "s", "2=10", "--dry-run"}) == "0.1");
  CHECK(Services() == "[]");
  CHECK(ShareAfter({"split", "s", "2=10%"}) == "0.1");
  CHECK(JsonAt(Services(), "0/metadata/name") == "podreg-s");
  CHECK(JsonAt(Services(), "0/metadata/annotations") ==
        R"({"podreg/service":"s","podreg/split":"2=10"})");
  CHECK(JsonAt(Services(), "0/spec/clusterIP") == "None");
  CHECK(JsonAt(Services(), "0/spec/selector") + JsonAt(Services(), "0/spec/ports") == "");
  CHECK(ShareAfter({"route", "s"}) == "0.1");
  CHECK(ShareAfter({"abort", Cat("s(namespace=", space.name(), ")"), "2"}) == "0");
  CHECK(ShareAfter({"route", "s@2"}) == "1");
  CHECK(ShareAfter({"split", "s", "1=75,2=25", "--clear"}) == "0.25");
  CHECK(ShareAfter({"promote", "s", "2", "--force"}) == "0.75");
  CHECK(ShareAfter({"policy", "s", "max-load=off", "callers=web,shop", "retries=2"}) == "1");
  CHECK(Contains(Do({"policy", "s", "callers-"}).out, "Retries: 2, on unavailable\n"));
  CHECK(
      Do({"policy", "s"}).out ==
      "Policy: on Service podreg-s\n  max-load: off\n  promoted: 2\n  retired: 1\n  retries: 2\n");
  CHECK(JsonAt(Do({"policy", "s", "-o", "json"}).out, "values/promoted") == "2");
  const Outcome early = Do({"split", "s", "3=0"});
  CHECK(early.code == 0);
  CHECK(Contains(early.err, R"(no pod has the version "3" now; they have 1, 2)"));
}

TEST_CASE_METHOD(Operating, "a policy from Git works, and a command changes only its own keys",
                 "[policy]") {
  AddPods();
  const std::string manifest = R"(
apiVersion: v1
kind: Service
metadata:
  name: s
  labels: {team: shop}
  annotations:
    owner: "équipe <shop>"
    podreg/split: |
      2=20
    podreg/warmup: soon
spec:
  selector: {app: s}
  ports: [{name: http, port: 80}]
)";
  Kubectl({"apply", "-f", "-"}, manifest);
  const Outcome route = Do({"route", "s"});
  CHECK(Contains(route.out, "the split gives its version 20%"));
  CHECK(Contains(route.out, "Policy: on Service s\n"));
  CHECK(Contains(route.err, R"(the policy's warmup "soon" is not a time)"));
  const std::string before = JsonAt(Services(), "0");
  CHECK(ShareAfter({"abort", "s", "2"}) == "0");
  const std::string after = JsonAt(Services(), "0");
  for (const char* part : {"spec", "metadata/labels"})
    CHECK(JsonAt(after, part) == JsonAt(before, part));
  std::string annotations = JsonAt(after, "metadata/annotations");
  const std::string added = R"("podreg/aborted":"2",)";
  CHECK(annotations.erase(annotations.find(added), added.size()) ==
        JsonAt(before, "metadata/annotations"));
  CHECK(JsonAt(Services(), "1").empty());
  Kubectl({"apply", "-f", "-"}, manifest);
  CHECK(ShareAfter({"route", "s"}) == "0");
}

TEST_CASE_METHOD(Operating, "bad input to a policy's commands gives 2, and writes nothing",
                 "[policy]") {
  AddPods();
  for (const auto& [arguments, cause] : std::vector<std::pair<Argv, std::string>>{
           {{"split", "s", "2"}, "is not VERSION=SHARE"},
           {{"split", "s", "2=10", "3=ten"}, "not a number from 0 to 100"},
           {{"split", "s", "2=101", "--force"}, "not a number from 0 to 100"},
           {{"split", "s", "2=0,5"}, "is not VERSION=SHARE"},
           {{"split", "s", "=10"}, "a version is empty"},
           {{"split", "s", ""}, "empty"},
           {{"split", "s", "2=1", "2=2"}, "appears twice"},
           {{"split", "s", "2=80"}, "the load limit would cut"},
           {{"split", "s", "1=0", "2=0"}, "no live node above the share 0"},
           {{"promote", "s", "2"}, "the load limit would cut"},
           {{"promote", "s", "3"}, "has no live node"},
           {{"abort", "s"}, "VERSION is required"},
           {{"abort", "s", ""}, "a version is empty"},
           {{"abort", "s", "1,2"}, "is not one version"},
           {{"abort", "s", "V2"}, "but some have"},
           {{"abort", "z", "2"}, "no pod and no policy"},
           {{"abort", "s", "2", "--dialect", "kratos"}, "no pod and no policy"},
           {{"abort", "s(version=2)", "2"}, "for a whole service"},
           {{"abort", "s", "2", "-A"}, "one namespace"},
           {{"policy", "s", "zones"}, "is not KEY=VALUE"},
           {{"policy", "s", "zones=strict", "max-load=0"}, "at least 1"},
           {{"policy", "s", "colour=red"}, "has no key"},
           {{"policy", "s", "split=2=10"}, "podreg split"},
           {{"route", "s", "--coalesce", "1s"}, "--watch"}}) {
    CHECK(Refused(Do(arguments), 2, cause));
  }
  CHECK(Services() == "[]");
}

TEST_CASE_METHOD(Operating, "commands at the same moment all land on one Service", "[policy]") {
  AddPods();
  std::list<Process> commands;
  for (const Argv& arguments : std::vector<Argv>{{"abort", "s", "2"},
                                                 {"abort", "s", "3"},
                                                 {"split", "s", "4=5"},
                                                 {"split", "s", "5=0"},
                                                 {"policy", "s", "retries=1"}})
    commands.emplace_back(Command(arguments));
  for (Process& command : commands) CHECK(command.Wait() == 0);
  CHECK(
      JsonAt(Services(), "0/metadata/annotations") ==
      R"({"podreg/aborted":"2,3","podreg/retries":"1","podreg/service":"s","podreg/split":"4=5,5=0"})");
  CHECK(JsonAt(Services(), "1").empty());
}

TEST_CASE_METHOD(Operating, "a pod's account follows a policy, and cannot change one", "[policy]") {
  AddPods();
  for (const char* right : {"create", "patch"}) {
    for (const char* account : {"podreg", "podreg-reader"}) {
      const Argv as{BuiltProgram("podreg"), "--kubeconfig",
                    cluster.Kubeconfig(space.IssueToken(account), space.name())};
      CHECK(Refused(Run({as[0], as[1], as[2], "split", "s", "2=50"}), 1,
                    Cat("needs \"", right, "\" on services")));
      const Outcome route = Run({as[0], as[1], as[2], "route", "s"});
      CHECK(route.err.empty());
      CHECK(Contains(route.out, "is aborted") == (std::string(right) == "patch"));
    }
    MustRun(Command({"abort", "s", "2"}));
  }
}

TEST_CASE_METHOD(Operating, "abort says when Kubernetes will go on rolling to the version",
                 "[policy]") {
  int started = 0;
  const auto deploy = [&](const std::string& name, const std::string& version) {
    const PodSpec pod = OfVersion(version, "");
    Strings labels = pod.labels;
    labels["app"] = name;
    Kubectl({"apply", "-f", "-"},
            Cat(R"({"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":")", name,
                R"("},"spec":{"selector":{"matchLabels":{"app":")", name,
                R"("}},"minReadySeconds":500,"template":{"metadata":{"labels":)",
                internal::JsonWriter().Strings(labels).str(), R"(,"annotations":)",
                internal::JsonWriter().Strings(pod.annotations).str(),
                R"(},"spec":{"containers":[{"name":"app","image":"none"}]}}}})"));
    std::string pending;
    Await("a pod", [&] {
      pending = JsonAt(cluster.Call("GET", space.Path("pods?fieldSelector=status.phase%3DPending")),
                       "items/0/metadata/name");
      return !pending.empty();
    });
    space.StartPod(pending, Cat("127.0.3.", ++started));
  };
  deploy("main", "1");
  deploy("canary", "2");
  CHECK_FALSE(Contains(Do({"abort", "s", "2"}).err, "rollout undo"));
  deploy("main", "3");
  const Outcome rolling = Do({"abort", "s", "3"});
  CHECK(rolling.code == 0);
  CHECK(Contains(rolling.err, Cat("run: kubectl --kubeconfig '", kubeconfig, "' -n ", space.name(),
                                  " rollout undo deployment/main\n")));
}

TEST_CASE_METHOD(Operating, "a route has only addresses that a proxy can take", "[policy]") {
  space.AddPod(
      "odd",
      Declaring(
          "s", "127.0.0.2",
          R"({"name":"s","nodes":[{"address":"127.0.0.3\u0000;x:80"},{"address":"[127.0.0.4]:080"}]})"));
  const std::string route = Do({"route", "s", "-o", "json"}).out;
  CHECK(JsonAt(route, "0/address") == "127.0.0.4:80");
  CHECK(JsonAt(route, "1").empty());
}

TEST_CASE_METHOD(Operating, "route --watch gives a command each new route", "[policy]") {
  Process watch(Command({"route", "s", "--watch", "--coalesce", "50ms", "--exec", "cat"}));
  Process table(Command({"route", "s", "--watch"}));
  watch.AwaitOutput("[]\n");
  table.AwaitOutput("no pod");
  AddPods();
  const auto comes_to_show_route = [&] {
    const std::string route = MustRun(Command({"route", "s", "-o", "json"}));
    return Eventually([&] { return watch.out().ends_with(route); });
  };
  CHECK(comes_to_show_route());
  MustRun(Command({"abort", "s", "2"}));
  CHECK(comes_to_show_route());
  table.AwaitOutput("  aborted: 2\n");
  const size_t runs = watch.lines().size();
  MustRun(Command({"policy", "s", "retries=1"}));
  table.AwaitOutput("  retries: 1\n");
  MustRun(Command({"split", "s", "2=5"}));
  CHECK(comes_to_show_route());
  CHECK(watch.lines().size() == runs + 1);
  watch.Signal(SIGTERM);
  CHECK(watch.Wait() == 0);
}

}  // namespace
}  // namespace podreg::test
