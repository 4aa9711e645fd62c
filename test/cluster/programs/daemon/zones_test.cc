// Zones that podregd finds by itself, for servers and for callers.
#include "registry/sources/pod_access.h"
#include "test/cluster/programs/daemon/callers.h"

namespace podreg::test {
namespace {

// One server on a machine in each of three zones, and no pod with a zone of its own.
struct ThreeZones : WithCallers {
  ThreeZones() {
    for (const char* zone : {"a", "b", "c"}) {
      cluster.Call("POST", "/api/v1/nodes", Cat(R"({"metadata":{"name":")", Machine(zone), "\"}}"));
      Relabel(zone, zone);
      in[zone] = AddServer(space, zone, {.node = Machine(zone)});
    }
  }

  std::string Machine(const std::string& zone) const { return Cat(space.name(), "-", zone); }
  void Relabel(const std::string& machine, const std::string& zone) const {
    cluster.Call("PATCH", "/api/v1/nodes/" + Machine(machine),
                 Cat(R"({"metadata":{"labels":{"topology.kubernetes.io/zone":")", zone, "\"}}}"));
  }
  void GrantNodes() const { space.Grant("", "nodes", R"(["list","watch"])", "", true); }
  void SetZones(const std::string& value) const {
    AnnotateService(space, "greeter", {{"podreg/zones", value}});
  }
  std::string ZoneOfNode(int index) const {
    return JsonAt(Get("/v1/services/greeter").body, Cat("0/nodes/", index, "/pod_zone"));
  }
  std::set<std::string> All() const { return {in.at("a"), in.at("b"), in.at("c")}; }

  Strings in;
};

TEST_CASE_METHOD(ThreeZones, "one annotation keeps calls in their zone, with no setting in any pod",
                 "[zones]") {
  GrantNodes();
  const Source& caller = AddCaller(space, {.node = Machine("a")});
  const Source& labelled =
      AddCaller(space, {.node = Machine("a"), .labels = {{"topology.kubernetes.io/zone", "c"}}});
  LaunchReady(GENERATE(Argv{}, Argv{"-A"}));
  CHECK(ZoneOfNode(1) == "b");
  const std::array found{&OverXds(caller, "greeter"), &AsReader(caller, "greeter")};
  const Process& stating = OverXds(caller, "greeter", "b");
  const auto check_found = [&](const std::set<std::string>& replies) {
    for (const Process* client : found) CHECK(ComesToGet(*client, replies));
  };
  check_found(All());
  CHECK(ComesToGet(stating, {in["b"]}));

  SetZones("balanced");
  check_found({in["a"]});
  CHECK(ComesToGet(stating, {in["b"]}));
  CHECK(ComesToGet(OverXds(labelled, "greeter"), {in["c"]}));
  CHECK(JsonAt(Get("/v1/routes?namespace=" + space.name()).body, "0/problems") == "[]");
  CHECK(
      Contains(MustRun(Podreg({"--daemon", caller.url(), "-n", space.name(), "route", "greeter"})),
               "in zone a"));

  // A server that reads through podregd does not lend its zone to a client elsewhere.
  const XdsServer relaying = Must(XdsServer::Start(
      Must(OpenRegistry("kubernetes", {.namespaces = {space.name()}, .daemon = caller.url()}))));
  Relay from_afar(relaying.port());
  from_afar.DialFrom(labelled.number);
  const Process afar(
      {BuiltProgram("greeter_client"), "xds:///greeter", "--own-bootstrap"},
      {.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", from_afar.port()))}}});
  CHECK(ComesToGet(afar, All()));

  // The caller and its server move together.
  Relabel("a", "b");
  check_found({in["a"], in["b"]});
  SetZones("off");
  check_found(All());
  for (const Process& client : clients) CHECK(FailedCalls(client) == 0);
  CHECK(HasMetric("podreg_relists_total 0"));
}

TEST_CASE_METHOD(ThreeZones,
                 "without the right to read nodes only labels count, and the route says so",
                 "[zones]") {
  SetZones("strict");
  const Source& early = AddCaller(space, {.running = false, .node = Machine("b")});
  LaunchReady();
  const std::array callers{&OverXds(early, "greeter"), &AsReader(early, "greeter")};
  for (const Process* client : callers) CHECK(ComesToGet(*client, All()));
  CHECK(Contains(JsonAt(Get("/v1/routes").body, "0/problems/0"),
                 "the policy sets zones, but some nodes have none"));
  CHECK(Contains(Run(Podreg({"route", "greeter"})).err, "a podregd that may read nodes"));
  CHECK(Contains(daemon->err(), "only a pod's own label gives it a zone"));

  GrantNodes();
  Await("the zones", [&] { return ZoneOfNode(0) == "a"; });
  space.StartPod(Cat("caller-", early.number), early.ip);
  for (const Process* client : callers) CHECK(ComesToGet(*client, {in["b"]}));

  // A pod stays in its zone when its machine is deleted before it, and has its own label's.
  cluster.Call("DELETE", "/api/v1/nodes/" + Machine("c"));
  cluster.Call("PATCH", space.Path("pods/b"),
               R"({"metadata":{"labels":{"topology.kubernetes.io/zone":"own"}}})");
  Await("the label", [&] { return ZoneOfNode(1) == "own"; });
  Relabel("b", "ignored");
  Relabel("a", "last");
  Await("the machines", [&] { return ZoneOfNode(0) == "last"; });
  CHECK(ZoneOfNode(1) == "own");
  space.SetRestarts("c", 1);
  space.AddPod("marker", Declaring("marker"));
  Await("the event", [&] { return Get("/v1/services/marker").code == 200; });
  CHECK(ZoneOfNode(2) == "c");
}

TEST_CASE_METHOD(InCluster, "a pod's placement is read from either encoding, if it is asked for",
                 "[zones]") {
  space.AddPod("p", {.node = "machine", .host_network = true});
  ClientOptions options = space.Options().connection;
  options.protobuf = GENERATE(false, true);
  for (const bool asked : {false, true}) {
    const ObjectPtr pod =
        Must(Must(Connect(options))
                 ->List({.resource = Resource::Pods(), .pod_placement = asked}, {}))
            .objects.at(0);
    CHECK(pod->pod_node() == (asked ? "machine" : ""));
    CHECK(pod->pod_host_network() == asked);
  }
}

TEST_CASE("a machine's new zone reaches a pod in a list that is under way", "[zones]") {
  std::string zone = "old";
  const internal::EntryQuery query{.dialects = {Dialect::kMicroMu}};
  internal::PodStore store(query.NewDecoder([&](internal::MachineId /*machine*/) { return zone; }));
  const PodSpec spec = Declaring("s");
  store.BeginList();
  store.AddToList(std::make_shared<const Object>(
      ObjectFields{.name = "p",
                   .labels = {spec.labels.begin(), spec.labels.end()},
                   .annotations = {spec.annotations.begin(), spec.annotations.end()},
                   .pod_ip = "127.0.0.2",
                   .pod_node = "machine"}));
  zone = "new";
  store.Revise([&](const internal::DecodedPod& pod) { return pod.MovedTo(zone); });
  store.EndList();
  const internal::EntryPtr entry = store.List().at(0)->slots.front().entry;
  CHECK(entry->pod_zone() == "new");
  CHECK(entry->nodes.at(0).address() == "127.0.0.2:8080");
}

}  // namespace
}  // namespace podreg::test
