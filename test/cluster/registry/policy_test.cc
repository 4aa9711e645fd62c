// How a registry reads policies from a real API server, and what that costs.
#include "absl/time/clock.h"
#include "podreg/registry/follow.h"
#include "podreg/registry/resolver.h"
#include "test/cluster/policies.h"
#include "test/cluster/registry/with_slices.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

struct TwoVersions : InCluster {
  TwoVersions() {
    space.AddPod("old", OfVersion("1", "127.0.0.2"));
    space.AddPod("new", OfVersion("2", "127.0.0.3"));
  }

  bool ServicesHave(int watches) const {
    return Eventually([&] { return cluster.OpenWatches("services") == watches; });
  }
};

TEST_CASE_METHOD(TwoVersions, "only a registry that makes plans watches Services, once",
                 "[policy]") {
  REQUIRE(ServicesHave(0));
  const auto lists = [&] {
    return cluster.Metric("apiserver_request_total",
                          {R"(resource="services")", R"(verb="LIST")", R"(scope="namespace")"});
  };
  const double before = lists();
  auto registry = space.Open();
  {
    Must(registry->GetService("s"));
    Must(registry->ListServices());
    const Subscription following = Must(Follow(registry, "s", [](const auto& /*changed*/) {}));
    Must(following.WaitForSync());
    CHECK(lists() == before);
    AnnotateService(space, "s", {{"podreg/aborted", "2"}});
    for (const char* other : {"t", "u"})
      CHECK(Fails(registry->GetForCalls(other), Code::kNotFound));
    CHECK(VersionsPicked(Must(Selector::Create(registry, "s"))) == std::set<std::string>{"1"});
    CHECK(ServicesHave(1));
  }
  registry.reset();
  CHECK(ServicesHave(0));
}

TEST_CASE_METHOD(TwoVersions, "a plan from a lookup's snapshot starts the watch that it lacks",
                 "[policy]") {
  AnnotateService(space, "s", {{"podreg/aborted", "2"}});
  const auto registry = space.Open();
  Recorder<size_t> left_out;
  const Subscription following = Must(Follow(registry, "s", [&](const auto& /*changed*/) {
    left_out.Add(MakePlan(Must(registry->GetService("s"))).left_out.size());
  }));
  CHECK(Eventually([&] { return left_out.EndsWith(1); }));
}

TEST_CASE_METHOD(TwoVersions, "a change that is not to its policy wakes no caller and no watcher",
                 "[policy]") {
  AnnotateService(space, "s", {{"podreg/retries", "1"}});
  const auto registry = space.Open();
  const Watcher results = Must(registry->Watch({.service = "s"}));
  Recorder<int> retries;
  const Subscription following = Must(FollowTarget(registry, {"s"}, [&] {
    retries.Add(MakePlan(Must(registry->GetForCalls("s"))).policy.retries);
  }));
  CHECK(retries.Next() == 1);
  const uint64_t revision = registry->Stats().revision;
  AnnotateService(space, "unrelated", {{"team", "a"}});
  AnnotateService(space, "other", {{"podreg/retries", "3"}});
  AnnotateService(space, "s", {{"team", "a"}});
  cluster.Call("PATCH", space.Path("services/s"), R"({"spec":{"publishNotReadyAddresses":true}})");
  AnnotateService(space, "s", {{"podreg/retries", "2"}});
  CHECK(retries.Next() == 2);
  CHECK(registry->Stats().revision == revision + 1);
  cluster.Call("DELETE", space.Path("services/s"));
  CHECK(retries.Next() == 0);
  CHECK(Fails(results.Next(Deadline()), Code::kDeadlineExceeded));
}

TEST_CASE_METHOD(TwoVersions, "a policy holds only in its namespace, and when views merge",
                 "[policy]") {
  const Space other(cluster);
  other.AddPod("old", OfVersion("1", "127.0.0.4"));
  other.AddPod("new", OfVersion("2", "127.0.0.5"));
  AnnotateService(space, "s", {{"podreg/aborted", "2"}});
  const auto registry = Must(OpenRegistry(
      "kubernetes", {.connection = {.kubeconfig = cluster.admin_kubeconfig()},
                     .namespaces = GENERATE(false, true) ? Lines{space.name()}
                                                         : Lines{space.name(), other.name()}}));
  const Selector here = Must(Selector::Create(registry, "s", {.namespace_name = space.name()}));
  const Selector there = Must(Selector::Create(registry, "s", {.namespace_name = other.name()}));
  CHECK(VersionsPicked(here) == std::set<std::string>{"1"});
  CHECK(VersionsPicked(there) == std::set<std::string>{"1", "2"});
  const Watcher all = Must(registry->Watch({}));
  CHECK(VersionsPicked(here) == std::set<std::string>{"1"});
  Must(registry->ChangePolicy("s", PromoteVersion{"2"}, {.namespace_name = other.name()}));
  CHECK(ComesToPick(there, {"2"}));
  AnnotateService(space, "s", {{"podreg/aborted", ""}});
  CHECK(ComesToPick(here, {"1", "2"}));
}

TEST_CASE_METHOD(TwoVersions, "without the right to Services a registry goes on, and says so once",
                 "[policy]") {
  AnnotateService(space, "s", {{"podreg/aborted", "2"}});
  space.AddAccount("old-role");
  const std::string user = Cat("system:serviceaccount:", space.name(), ":old-role");
  space.Grant("", "pods", R"(["list","watch"])", user);
  Relay path(cluster.port());
  RegistryOptions options = space.Options();
  options.connection.kubeconfig =
      cluster.Kubeconfig(space.IssueToken("old-role"), space.name(), path.url());
  const LogCapture log;
  const auto registry = Must(OpenRegistry("kubernetes", options));
  const Selector selector = Must(Selector::Create(registry, "s"));
  const auto outdated = [&] {
    return MakePlan(Must(registry->GetForCalls("s"))).service_policy.outdated;
  };
  CHECK(VersionsPicked(selector) == std::set<std::string>{"1", "2"});
  CHECK(Contains(outdated(), R"(needs "list" and "watch" on services)"));
  for (int tries = 0; tries < 5; ++tries)
    Await("another try", [&] { return path.TakeBytes() > 0; });
  CHECK(registry->Health().synced());
  CHECK(log.all().size() == 1);
  CHECK(log.Count("policies are not followed") == 1);

  const auto kubectl = [&](Argv arguments) {
    arguments.insert(arguments.end(), {"-n", space.name()});
    cluster.Kubectl(arguments);
  };
  kubectl({"create", "role", "services", "--verb=list,watch", "--resource=services"});
  kubectl({"create", "rolebinding", "services", "--role=services", "--user", user});
  CHECK(ComesToPick(selector, {"1"}));
  CHECK(outdated().empty());

  kubectl({"delete", "rolebinding", "services"});
  CHECK(Eventually([&] {
    path.Cut();
    path.Restore();
    std::this_thread::sleep_for(300ms);
    return !outdated().empty();
  }));
  space.AddPod("later", OfVersion("3", "127.0.0.6"));
  CHECK(ComesToPick(selector, {"1", "3"}));
}

TEST_CASE_METHOD(InCluster, "a policy directs the entries of every dialect", "[policy]") {
  const Dialect dialect = GENERATE(Dialect::kGoMicro, Dialect::kMicroMu, Dialect::kKratos);
  for (const char* version : {"1", "2"}) {
    const std::string pod = Cat("p", version);
    cluster.Call(
        "POST", space.Path("pods"),
        Cat(R"({"metadata":{"name":")", pod,
            R"("},"spec":{"containers":[{"name":"app","image":"none","ports":[{"containerPort":80}]}]}})"));
    space.StartPod(pod, Cat("127.0.1.", version));
    RegistryOptions options = space.Options(pod);
    options.dialects = {dialect};
    Must(
        Must(OpenRegistry("kubernetes", options))
            ->Register({.name = "Shop.Orders", .version = version, .nodes = {{.address = ":80"}}}));
  }
  const auto registry =
      Must(OpenRegistry("kubernetes", {.connection = {.kubeconfig = cluster.admin_kubeconfig()},
                                       .namespaces = {space.name()},
                                       .dialects = {dialect}}));
  const Selector selector = Must(Selector::Create(registry, "Shop.Orders"));
  Must(registry->ChangePolicy("Shop.Orders", AbortVersion{"2"}));
  CHECK(ComesToPick(selector, {"1"}));
  Must(registry->ChangePolicy("Shop.Orders", PromoteVersion{"2"}));
  CHECK(ComesToPick(selector, {"2"}));
}

TEST_CASE_METHOD(TwoVersions, "a warm-up counts from when the pod turned Ready", "[policy]") {
  AnnotateService(space, "s", {{"podreg/warmup", "4h"}});
  cluster.Call(
      "PATCH", space.Path("pods/new/status"),
      Cat(R"({"status":{"conditions":[{"type":"Ready","status":"True","lastTransitionTime":")",
          absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now() - absl::Minutes(90),
                           absl::UTCTimeZone()),
          R"("}]}})"));
  RegistryOptions options = space.Options();
  options.connection.protobuf = GENERATE(true, false);
  const Resolution resolution =
      Must(TargetResolver({"s"}).Resolve(*Must(OpenRegistry("kubernetes", options))));
  CHECK(resolution.groups.at(0).endpoints.at(0).weight == 1);
  CHECK(resolution.groups.at(0).endpoints.at(1).weight == .25);
}

TEST_CASE_METHOD(WithSlices, "the services backend follows the Service's own annotations",
                 "[policy]") {
  AnnotateService(space, "web",
                  {{"podreg/port", "http"}, {"podreg/warmup", "4h"}, {"podreg/retries", "2"}});
  Put("a", {.endpoints = {At(1), At(2, kNotReady)}, .ports = kHttpAndGrpc});
  const auto registry = Open();
  TargetResolver resolver({"web"});
  const auto comes_to = [&](const std::string& expected) {
    return Eventually([&] {
      const Resolution resolution = Must(resolver.Resolve(*registry));
      std::string text;
      for (const IpEndpoint& one : resolution.groups.at(0).endpoints)
        text += Cat(one.port, "*", one.weight, " ");
      return Cat(text, "retries ", resolution.policy.retries) == expected;
    });
  };
  CHECK(comes_to("80*1 retries 2"));
  Put("a", {.endpoints = {At(1), At(2)}, .ports = kHttpAndGrpc});
  CHECK(comes_to("80*1 80*0.1 retries 2"));
  MustRun({BuiltProgram("podreg"), "--kubeconfig", cluster.admin_kubeconfig(), "-n", space.name(),
           "--backend", "services", "policy", "web", "port-", "warmup=1s"});
  CHECK(comes_to("90*1 90*1 retries 2"));
}

}  // namespace
}  // namespace podreg::test
