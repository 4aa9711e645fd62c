// The "services" backend and `podreg endpoints`, on slices by hand and by the real controller.
#include <csignal>

#include "absl/strings/str_join.h"
#include "podreg/registry/target.h"
#include "registry/services/slice_map.h"
#include "test/cluster/registry/with_slices.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

TEST_CASE_METHOD(WithSlices, "each ready endpoint and port of a Service is a node", "[services]") {
  Put("v4",
      {.endpoints = {R"({"addresses":["192.0.2.1","192.0.2.99"],"zone":"a")" + OnPod("p") + "}",
                     At(2, kNotReady + OnPod("q")), At(3, kTerminating + OnPod("r"))},
       .ports = R"({"name":"dns","port":53,"protocol":"UDP"},)"
                R"({"name":"rpc","port":53,"appProtocol":"grpc"},{"name":"any"})"});
  Put("v6", {.endpoints = {R"({"addresses":["2001:db8::1"],"conditions":{"ready":true}})"},
             .ports = R"({"port":80})",
             .type = "IPv6"});
  Put("named",
      {.endpoints = {R"({"addresses":["db.example.com"]})"}, .service = "db", .type = "FQDN"});
  Put("bare", {.endpoints = {At(4)}, .ports = "", .service = "peers"});
  Put("none", {.service = "idle"});
  Put("odd", {.endpoints = {At(5)}, .service = "No_Service"});
  const auto registry = Open();
  const Snapshot web = Must(registry->GetService("web"));
  const auto node = [&](std::string id, std::string address, Metadata metadata, std::string pod) {
    return Node{std::move(id), std::move(address), std::move(metadata), std::move(pod),
                space.name()};
  };
  CHECK(web.versions() ==
        std::vector<Service>{
            {.name = "web",
             .nodes = {
                 node("192.0.2.1:53/dns/UDP", "192.0.2.1:53",
                      {{"family", "IPv4"}, {"port", "dns"}, {"transport", "UDP"}, {"zone", "a"}},
                      "p"),
                 node("192.0.2.1:53/rpc", "192.0.2.1:53",
                      {{"family", "IPv4"}, {"port", "rpc"}, {"protocol", "grpc"}, {"zone", "a"}},
                      "p"),
                 node("[2001:db8::1]:80", "[2001:db8::1]:80", {{"family", "IPv6"}}, "")}}});
  const std::vector<Service> all = Must(registry->ListServices());
  REQUIRE(all.size() == 2);
  CHECK(all.front().nodes.at(0).address == "db.example.com:80");
  CHECK(Fails(registry->GetService("peers"), Code::kNotFound, "no live node in namespace"));
  CHECK(Fails(registry->GetService("web.shop"), Code::kNotFound, "no namespace or domain"));
  CHECK(Fails(registry->Watch({.service = "a,b"}), Code::kInvalidArgument));

  const Lines of_web{"web  + the endpoint 2001:db8::1 is ready",
                     "web p + the endpoint 192.0.2.1 is ready",
                     "web q - the endpoint 192.0.2.2 is not ready",
                     "web r - the endpoint 192.0.2.3 is terminating"};
  CHECK(Reasons(*registry, "web") == of_web);
  const Lines every = Reasons(*registry, "");
  REQUIRE(every.size() == 7);
  CHECK(every[1].starts_with("idle  - the Service has no endpoint"));
  CHECK(every[2].starts_with("peers  - the endpoint 192.0.2.4 has no port"));
  CHECK(Lines(every.begin() + 3, every.end()) == of_web);

  RegistryOptions lenient = space.Options();
  lenient.include_not_ready = true;
  const std::string nodes =
      absl::StrJoin(Resolve(*Must(OpenRegistry("services", lenient)), "web"), " ");
  CHECK(Contains(nodes, "192.0.2.2:53"));
  CHECK(!Contains(nodes, "192.0.2.3"));

  CHECK(JsonAt(MustRun(Podreg({"--backend", "services", "route", "web(port=rpc)", "-o", "json"})),
               "0/address") == "192.0.2.1:53");
  CHECK(Contains(MustRun(Podreg({"--backend", "services", "explain", "web"})), "is terminating"));
}

TEST_CASE_METHOD(WithSlices, "an endpoint in two slices is one node, until it has left both",
                 "[services]") {
  const auto registry = Open();
  const Watcher watcher = Must(registry->Watch({}));
  const uint64_t revision = registry->Stats().revision;
  Put("a", {.endpoints = {At(1), At(2)}});
  CHECK(Results(watcher) == Lines{Line("create", 1), Line("create", 2)});
  CHECK(registry->Stats().revision > revision);
  CHECK(registry->Stats().events == 2);
  const Snapshot before = Must(registry->GetService("web"));
  Put("b", {.endpoints = {At(1)}});
  Put("a", {.endpoints = {At(2)}});
  // A stale mention does not hide a ready one.
  Put("0", {.endpoints = {At(1, kNotReady)}});
  CHECK(Results(watcher).empty());
  CHECK(before.IsCurrent());
  CHECK(Reasons(*registry, "web").size() == 2);

  Put("b", {.endpoints = {At(1, OnPod("heir"))}});
  CHECK(Results(watcher) == Lines{Line("update", 1)});
  Delete("b");
  CHECK(Results(watcher) == Lines{Line("delete", 1)});
  Put("a", {.endpoints = {At(3)}});
  CHECK(Results(watcher) == Lines{Line("create", 3), Line("delete", 2)});
  CHECK(fold.lines() == Resolve(*registry, "web"));
  Put("a", {.endpoints = {At(3)}, .service = "other"});
  CHECK(Results(watcher) ==
        Lines{"create other@ 192.0.2.3:80/http=192.0.2.3:80", Line("delete", 3)});
}

TEST_CASE_METHOD(WithSlices,
                 "an endpoint that a change of ports leaves in no slice waits for the rest",
                 "[services]") {
  const auto clock = std::make_shared<ManualClock>();
  RegistryOptions options = space.Options();
  options.connection.clock = clock;
  Put("a", {.endpoints = {At(1), At(2), At(5)}});
  Put("b", {.endpoints = {At(3), At(4)}});
  const auto registry = Must(OpenRegistry("services", options));
  const Watcher watcher = Must(registry->Watch({.replay = true}));
  CHECK(Results(watcher).size() == 5);
  Put("a", {.endpoints = {At(3)}, .ports = kHttpAndGrpc});
  CHECK(Results(watcher) == Lines{Line("create", 3, "grpc")});

  SECTION("and goes with the last slice") {
    Put("b", {.endpoints = {At(1), At(2, kNotReady)}, .ports = kHttpAndGrpc});
    CHECK(Results(watcher) == Lines{Line("create", 1, "grpc"), Line("delete", 2), Line("delete", 4),
                                    Line("delete", 5)});
  }
  SECTION("while other removals do not wait, and not for ever") {
    Put("b", {.endpoints = {At(3)}});
    clock->Advance(internal::kRepackPatience - 1ms);
    CHECK(Results(watcher) == Lines{Line("delete", 4)});
    clock->Advance(1ms);
    Await("the rest to go", [&] { return Resolve(*registry, "web").size() == 2; });
    CHECK(Results(watcher) == Lines{Line("delete", 1), Line("delete", 2), Line("delete", 5)});
  }
  CHECK(fold.lines() == Resolve(*registry, "web"));
}

TEST_CASE_METHOD(WithSlices, "the controller's moves delete nothing, and its removals do not wait",
                 "[services]") {
  constexpr size_t kPods = 12;
  AddService("web");
  Deploy("web", kPods, kPods);
  RegistryOptions options = space.Options();
  // It stands still, so nothing here is the work of a timer.
  options.connection.clock = std::make_shared<ManualClock>();
  options.single_view = true;
  const auto registry = Must(OpenRegistry("services", options));
  const auto has_nodes = [&](size_t count) {
    return Eventually([&] { return Resolve(*registry, "web").size() == count; });
  };
  REQUIRE(has_nodes(kPods));
  const Watcher watcher = Must(registry->Watch({.replay = true}));
  CHECK(Results(watcher).size() == kPods);

  const auto client = Must(Connect(space.Options().connection));
  const Query slices{.resource = Resource::EndpointSlices(),
                     .label_selector = "kubernetes.io/service-name=web",
                     .representation = Representation::kWhole};
  const auto hosts_by_slice = [&] {
    Strings hosts;
    for (const ObjectPtr& slice : Must(client->List(slices)).objects) {
      for (const char* at : {"endpoints/0/addresses", "endpoints/1/addresses"})
        if (const std::string host = JsonAt(slice->json(), at); !host.empty())
          hosts[host] = slice->name();
    }
    return hosts;
  };
  const Strings before = hosts_by_slice();
  cluster.Call("PATCH", space.Path("services/web"),
               R"({"spec":{"ports":[{"name":"http","port":80,"targetPort":8080},)"
               R"({"name":"grpc","port":90}]}})");
  REQUIRE(has_nodes(2 * kPods));
  const Lines results = Results(watcher);
  CHECK(hosts_by_slice() != before);
  CHECK(results.size() == kPods);
  for (const std::string& line : results) {
    CHECK(line.starts_with("create"));
    CHECK(Contains(line, "/grpc="));
  }

  // The first turns terminating, and the second vanishes while it is ready.
  const std::vector<Node> nodes = Must(registry->GetService("web"))[0].nodes;
  space.DeletePod(nodes.front().pod, true);
  CHECK(has_nodes(2 * (kPods - 1)));
  space.DeletePod(nodes.back().pod);
  CHECK(has_nodes(2 * (kPods - 2)));
  cluster.Call("PATCH", space.Path("services/web"), R"({"spec":{"selector":{"app":"none"}}})");
  CHECK(has_nodes(0));
  Results(watcher);
  CHECK(fold.lines().empty());
}

TEST_CASE_METHOD(WithSlices,
                 "a Service's name in two namespaces is one name, and an outage no delete",
                 "[services]") {
  const Space other(cluster);
  other.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])",
              Cat("system:serviceaccount:", space.name(), ":app"));
  Put("a", {.endpoints = {At(1), At(2), At(4)}});
  Put(other, "a", {.endpoints = {At(2), At(3)}});
  Relay relay(cluster.port());
  RegistryOptions options = space.Options();
  options.connection.server = relay.url();
  options.namespaces = {space.name(), other.name()};
  const auto registry = Must(OpenRegistry("services", options));
  const Watcher watcher = Must(registry->Watch({.replay = true}));
  CHECK(Results(watcher).size() == 5);
  for (const auto& [in, count] : {std::pair(space.name(), 3U), std::pair(other.name(), 2U)})
    CHECK(Select(Must(registry->GetService("web")), {.namespace_name = in}).at(0).nodes.size() ==
          count);

  relay.Cut();
  Await("failed lists", [&] { return registry->Stats().errors > 8; });
  CHECK(registry->Health().state == HealthReport::State::kStale);
  Delete("a");
  Put("b", {.endpoints = {At(1), At(2)}});
  CHECK(Resolve(*registry, "web").size() == 5);
  relay.Restore();
  CHECK(NextLine(watcher) == Line("delete", 4));
  CHECK(Results(watcher).empty());
  CHECK(registry->Stats().relists > 0);
}

TEST_CASE_METHOD(InCluster, "the services backend refuses a write, and names a missing right",
                 "[services]") {
  space.AddAccount("podreg-reader");
  RegistryOptions options = space.Options("p");
  options.connection.kubeconfig =
      cluster.Kubeconfig(space.IssueToken("podreg-reader"), space.name());
  const auto registry = Must(OpenRegistry("services", options));
  const Service service{.name = "web", .nodes = {{.address = ":80"}}};
  for (const absl::Status& status :
       {registry->Register(service), registry->Deregister(service),
        registry->RegisterAll({service}), registry->Announce(service).status()}) {
    CHECK(Fails(status, Code::kUnimplemented, R"("web": the "services" backend is read-only)"));
  }
  CHECK(Refused(Run(Podreg({"--backend", "services", "register", "web", "--address", ":80"})), 1,
                "read-only"));
  CHECK(Refused(
      Run(Podreg({"--backend", "services", "run", "web", "--address", ":80", "--", "echo", "ran"})),
      1, "read-only"));
  CHECK(Refused(Run(Podreg({"--backend", "services", "cordon", "--pod", "p"})), 1, "read-only"));

  const std::string manifest = "docs/deploy/services-rbac.yaml";
  const std::string advice = Cat(R"(needs "list" on endpointslices.discovery.k8s.io in namespace )",
                                 space.name(), " (see ", manifest, ")");
  CHECK(Fails(registry->GetService("web"), Code::kPermissionDenied, advice));
  CHECK(Fails(registry->Explain(""), Code::kPermissionDenied, advice));
  CHECK(Fails(registry->Health().last_error, Code::kPermissionDenied, advice));
  cluster.Kubectl({"-n", space.name(), "apply", "-f", SourcePath(manifest)});
  CHECK(Eventually([&] { return absl::IsNotFound(registry->GetService("web").status()); }));

  options.namespaces = {"a/b"};
  CHECK(Fails(OpenRegistry("services", options), Code::kInvalidArgument, "namespace"));
  options.daemon = "http://127.0.0.1:1";
  CHECK(Fails(OpenRegistry("services", options), Code::kInvalidArgument, "takes no daemon"));
}

TEST_CASE_METHOD(WithSlices, "endpoints shows one port, and only an endpoint's first address",
                 "[services]") {
  cluster.Call("POST", space.Path("services"),
               R"({"metadata":{"name":"web"},"spec":{"clusterIP":"None"}})");
  Put("a", {.endpoints = {R"({"addresses":["192.0.2.1","192.0.2.99"]})"}, .ports = kHttpAndGrpc});
  const Outcome mixed = Run(Podreg({"endpoints", "web", "-o", "json"}));
  CHECK(mixed.out == "[\"192.0.2.1:80\",\"192.0.2.1:90\"]\n");
  CHECK(Contains(mixed.err, R"(mixes the ports "grpc", "http"; choose one with --port)"));
  CHECK(Refused(Run(Podreg({"endpoints", "web", "--port", "admin"})), 3,
                R"(has no port "admin"; it has grpc, http)"));

  Process watch(Podreg({"endpoints", "web", "--port", "grpc", "-o", "json", "--watch"}));
  watch.AwaitOutput("[\"192.0.2.1:90\"]\n");
  CHECK(watch.err().empty());
  Put("b", {.endpoints = {At(2)}});
  Put("a", {.endpoints = {At(1, kNotReady), At(3, kTerminating)}, .ports = kHttpAndGrpc});
  watch.AwaitOutput("[]\n");
  watch.Signal(SIGINT);
  CHECK(watch.Wait() == 0);
  CHECK(watch.lines() == Lines{"[\"192.0.2.1:90\"]", "[]"});
  CHECK(Contains(watch.err(), "has no ready endpoint: 1 not ready, 1 terminating"));
}

TEST_CASE_METHOD(WithSlices, "an empty answer of endpoints says why", "[services]") {
  const auto says = [&](Argv arguments, const std::string& reason) {
    arguments.insert(arguments.begin(), {"endpoints", "-o", "json"});
    const Outcome outcome = Run(Podreg(arguments));
    UNSCOPED_INFO(outcome.out << outcome.err);
    return outcome.code == 0 && outcome.out == "[]\n" && Contains(outcome.err, reason);
  };
  const auto add = [&](const std::string& name, const std::string& spec) {
    cluster.Call("POST", space.Path("services"),
                 Cat(R"({"metadata":{"name":")", name, R"("},"spec":{)", spec, "}}"));
  };
  space.AddAccount("slices-only");
  space.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])",
              Cat("system:serviceaccount:", space.name(), ":slices-only"));
  const std::string kubeconfig = cluster.Kubeconfig(space.IssueToken("slices-only"), space.name());
  CHECK(Contains(Run({BuiltProgram("podreg"), "--kubeconfig", kubeconfig, "endpoints", "web"}).err,
                 R"(or does not exist: telling which needs "list" on services)"));
  add("alias", R"("type":"ExternalName","externalName":"db.example.com")");
  add("manual", R"("ports":[{"port":80}])");
  add("web", R"("selector":{"app":"web"},"ports":[{"name":"rpc","port":80,"targetPort":"rpc"}])");
  CHECK(says({"alias"}, "is only a DNS alias of db.example.com"));
  CHECK(says({"manual"}, "has no selector"));
  CHECK(Refused(Run(Podreg({"endpoints", "manual", "--port", "80"})), 3, "its port has no name"));
  CHECK(says({"web", "--port", "rpc"}, "no pod with app=web has an IP"));
  Deploy("web", 1, 1);
  CHECK(Eventually([&] { return says({"web", "--port", "rpc"}, "declare the targetPort"); }));
}

}  // namespace
}  // namespace podreg::test
