#include "client/base/json.h"
#include "registry/programs/text/service_file.h"
#include "test/cluster/fixture.h"
#include "test/support/contract.h"

namespace podreg::test {
namespace {

class KubernetesWorld final : public World {
 public:
  std::string space() const override { return space_.name(); }
  std::shared_ptr<Registry> AddPod(const std::string& name, const std::string& ip) override {
    space_.AddPod(name, {.ip = ip});
    return space_.Open(name);
  }
  void SetReady(const std::string& name, bool ready) override { space_.SetReady(name, ready); }
  void RemovePod(const std::string& name) override { space_.DeletePod(name); }

 private:
  Space space_{SharedCluster()};
};

struct Watching : InCluster {
  std::shared_ptr<Registry> reader = space.Open();
  Watcher watch = Must(reader->Watch({.service = "s"}));

  bool NothingElseCame() const {
    space.AddPod("marker", Declaring("s"));
    const std::string next = NextLine(watch);
    UNSCOPED_INFO(next);
    return next == "create s@1 " + NodeOf("marker");
  }
};

Strings ToStrings(const std::string& json) {
  Strings map;
  internal::JsonParser parser;
  for (const auto& member : internal::Members(*Must(parser.Parse(json)))) {
    map.emplace(internal::Text(member.name), internal::Text(member.value));
  }
  return map;
}

// Go writes an empty collection as null, {} or [], depending on how it was made.
bool SameJson(const internal::Json& a, const internal::Json& b) {
  using internal::Items;
  using internal::Members;
  if (a.IsString() || b.IsString()) return a == b;
  return std::ranges::equal(Items(a), Items(b), SameJson) &&
         Members(a).size() == Members(b).size() &&
         std::ranges::all_of(Members(a), [&](const auto& member) {
           return b.HasMember(member.name) && SameJson(member.value, b[member.name]);
         });
}

}  // namespace

std::unique_ptr<World> MakeWorld() { return std::make_unique<KubernetesWorld>(); }

TEST_CASE_METHOD(InCluster, "go-micro's wire cases pass in both directions", "[registry]") {
  const Dialect dialect = GENERATE(Dialect::kMicroMu, Dialect::kGoMicro);
  const std::string cases =
      ReadFile(SourcePath(dialect == Dialect::kMicroMu ? "test/data/wire-micro.mu.json"
                                                       : "test/data/wire-go.micro.json"));
  int count = 0;
  for (std::string one; !(one = JsonAt(cases, Cat(count))).empty(); ++count) {
    INFO(JsonAt(one, "case"));
    RegistryOptions options = space.Options(Cat("written-", count));
    options.dialects = {dialect};
    space.AddPod(options.pod);
    const auto registry = Must(OpenRegistry("kubernetes", options));
    // The file reader is not the annotation decoder, and it refuses an empty name by itself.
    Service service = JsonAt(one, "service/name").empty()
                          ? Service{.nodes = {{.address = "h:1"}}}
                          : Must(cli::ParseServiceFile(JsonAt(one, "service"))).at(0);
    const bool refused = JsonAt(one, "refused") == "true";
    CHECK(registry->Register(service).code() == (refused ? Code::kInvalidArgument : Code::kOk));

    const Strings labels = ToStrings(JsonAt(one, "labels"));
    const Strings annotations = ToStrings(JsonAt(one, "annotations"));
    CHECK(space.Labels(options.pod) == labels);
    const Strings written = space.Annotations(options.pod);
    REQUIRE(written.size() == annotations.size());
    if (refused) continue;
    internal::JsonParser ours;
    internal::JsonParser theirs;
    const auto& [key, text] = *annotations.begin();
    CHECK(SameJson(*Must(ours.Parse(written.at(key))), *Must(theirs.Parse(text))));
    Must(registry->Deregister(service));
    CHECK(space.Labels(options.pod) == ToStrings(JsonAt(one, "labels_after_deregister")));
    CHECK(space.Annotations(options.pod) == ToStrings(JsonAt(one, "annotations_after_deregister")));

    space.AddPod("from-go", {.labels = labels, .annotations = annotations});
    service.nodes.at(0).pod = "from-go";
    service.nodes.at(0).namespace_name = space.name();
    CHECK(Must(registry->GetService(service.name)).versions() == std::vector{service});
    space.DeletePod("from-go");
  }
  CHECK(count >= 12);
}

TEST_CASE_METHOD(Watching, "a node registered while Pending goes live with the pod's IP",
                 "[registry]") {
  space.AddPod("p", {.running = false});
  Must(space.Open("p")->Register({.name = "s", .version = "1", .nodes = {{"n", ":8080"}}}));
  CHECK(JsonAt(space.Annotations("p").at("micro.mu/service-s"), "nodes/0/address") == ":8080");
  CHECK(Must(reader->Explain("s")).at(0).reason == "the pod is Pending, not Running");
  CHECK(NothingElseCame());
  space.StartPod("p", "127.0.0.7");
  CHECK(NextLine(watch) == Cat("create s@1 n-p.", space.name(), "=127.0.0.7:8080"));
}

TEST_CASE_METHOD(Watching, "a graceful delete gives one result, at its start", "[registry]") {
  PodSpec spec = Declaring("s");
  spec.node = "node";
  space.AddPod("p", spec);
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p"));
  space.DeletePod("p", true);
  CHECK(NextLine(watch) == "delete s@1 " + NodeOf("p"));
  CHECK(Must(reader->Explain("s")).at(0).reason == "the pod is terminating");
  space.SetReady("p", false);
  space.DeletePod("p");
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Watching, "a pod recreated under its name is a delete and a create",
                 "[registry]") {
  space.AddPod("p", Declaring("s", "127.0.0.2"));
  space.DeletePod("p");
  space.AddPod("p", Declaring("s", "127.0.0.3"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p", "127.0.0.2"));
  CHECK(NextLine(watch) == "delete s@1 " + NodeOf("p", "127.0.0.2"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p", "127.0.0.3"));
}

TEST_CASE_METHOD(Watching, "an unrelated change to a pod gives no result", "[registry]") {
  space.AddPod("p", Declaring("s"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p"));
  const Snapshot snapshot = Must(reader->GetService("s"));
  const uint64_t events = reader->Stats().events;
  space.Annotate("p", "a-note", "hello");
  REQUIRE(Eventually([&] { return reader->Stats().events > events; }));
  CHECK(snapshot.IsCurrent());
  space.SetRestarts("p", 3);
  space.Annotate("p", "micro.mu/service-s",
                 R"({"version":"1", "name":"s","nodes":[{"address":":8080"}]})");
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Watching, "a corrupt entry is reported once and hides nothing else",
                 "[registry]") {
  const LogCapture log;
  PodSpec spec = Declaring("s", "127.0.0.1", std::string(200000, '['));
  spec.labels.merge(Declaring("t").labels);
  spec.annotations.merge(Declaring("t").annotations);
  space.AddPod("bad", spec);
  space.SetReady("bad", false);
  space.SetReady("bad", true);
  space.SetRestarts("bad", 1);
  CHECK(NothingElseCame());
  CHECK(log.Count(Cat("skipping micro.mu/service-s on pod ", space.name(), "/bad")) == 1);
  CHECK(reader->Stats().skipped_entries == 1);
  CHECK(NodeLines(Must(reader->ListServices())) ==
        Lines{"s@1 " + NodeOf("marker"), "t@1 " + NodeOf("bad")});
}

TEST_CASE_METHOD(Watching, "a good entry that turns corrupt is deleted", "[registry]") {
  space.AddPod("p", Declaring("s"));
  space.Annotate("p", "micro.mu/service-s", "{");
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p"));
  CHECK(NextLine(watch) == "delete s@1 " + NodeOf("p"));
  CHECK(Contains(Must(reader->Explain("s")).at(0).reason, "not valid JSON"));
  Must(space.Open("p")->Deregister({.name = "s"}));
  CHECK(space.Annotations("p").empty());
}

TEST_CASE_METHOD(InCluster, "a new entry goes in two patches, labels first", "[registry]") {
  space.AddPod("p", {.labels = {{"app", "mine"}}, .annotations = {{"note", "mine"}}});
  const auto client = Must(Connect(space.Options().connection));
  const Query pods{.resource = Resource::Pods()};
  const std::string start = Must(client->List(pods, {})).resource_version;
  const auto registry = space.Open("p");
  Must(registry->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  Must(registry->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  Must(registry->Deregister({.name = "s"}));
  Lines steps;
  std::stop_source stop;
  const auto note = [&](WatchEventType, const ObjectPtr& pod) {
    steps.push_back(
        Cat(pod->labels().size(), " labels ", pod->annotations().size(), " annotations"));
    if (steps.size() == 3) stop.request_stop();
  };
  CHECK(Fails(client->Watch(pods, start, {.on_event = note}, {.stop = stop.get_token()}),
              Code::kCancelled));
  CHECK(steps ==
        Lines{"3 labels 1 annotations", "3 labels 2 annotations", "2 labels 1 annotations"});
}

TEST_CASE_METHOD(InCluster, "two dialects are written, and read into one view", "[registry]") {
  space.AddPod("p");
  RegistryOptions options = space.Options("p");
  options.dialects = {Dialect::kMicroMu, Dialect::kGoMicro};
  const auto both = Must(OpenRegistry("kubernetes", options));
  Must(both->Register({.name = "s", .nodes = {{"n", "h:1"}}}));
  CHECK(space.Annotations("p").size() == 2);
  CHECK(Resolve(*both, "s") == Lines{"s@ n=h:1"});
  const auto one = space.Open("p");
  Must(one->Deregister({.name = "s"}));
  CHECK(Resolve(*one, "s").empty());
  CHECK(Contains(Must(one->Explain("s")).at(0).reason, "does not read the go.micro dialect"));
  CHECK(Resolve(*Must(OpenRegistry("kubernetes", options)), "s") == Lines{"s@ n=h:1"});
}

TEST_CASE_METHOD(InCluster, "one, several or all namespaces make one view", "[registry]") {
  const Space second(cluster);
  const Space third(cluster);
  for (const Space* one : std::array<const Space*, 3>{&space, &second, &third})
    one->AddPod("p", Declaring("wide"));
  const auto open = [&](const Lines& namespaces) {
    RegistryOptions options = space.Options("p");
    options.namespaces = namespaces;
    return Must(OpenRegistry("kubernetes", options));
  };
  CHECK(Fails(open({kAllNamespaces})->GetService("wide"), Code::kPermissionDenied,
              "needs \"list\" on pods in all namespaces"));
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  CHECK(Resolve(*open({}), "wide").size() == 1);
  CHECK(Resolve(*open({second.name(), third.name(), third.name()}), "wide").size() == 2);
  CHECK(Resolve(*open({kAllNamespaces, second.name()}), "wide").size() == 3);
  Must(open({second.name()})->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  CHECK(space.Annotations("p").contains("micro.mu/service-s"));
}

TEST_CASE_METHOD(InCluster, "the pod is the option, else POD_NAME, else HOSTNAME", "[registry]") {
  const Service service{.name = "s", .nodes = {{.address = ":1"}}};
  CHECK(Fails(space.Open()->Register(service), Code::kInvalidArgument, "no pod is named"));
  const ScopedEnv host("HOSTNAME", "host");
  CHECK(Fails(space.Open()->Register(service), Code::kNotFound,
              "\"host\" in namespace " + space.name() + " (the name is from HOSTNAME)"));
  const ScopedEnv name("POD_NAME", "p");
  CHECK(Fails(space.Open()->Register(service), Code::kNotFound, "from POD_NAME"));
  CHECK(Fails(space.Open("q")->Register(service), Code::kNotFound, "from the pod option"));
  space.AddPod("p");
  const ScopedEnv stale("POD_UID", "of-the-predecessor");
  CHECK(Fails(space.Open()->Register(service), Code::kNotFound, "another pod has its name"));
  CHECK(space.Labels("p").empty());
  const ScopedEnv right("POD_UID", space.MetadataField("p", "uid"));
  CHECK(space.Open()->Register(service).ok());
}

TEST_CASE_METHOD(InCluster, "the token's pod comes before HOSTNAME, with its uid", "[registry]") {
  const Service service{.name = "s", .nodes = {{.address = ":1"}}};
  for (const char* pod : {"mine", "other"}) space.AddPod(pod, {.account = "app"});
  const TempDir mounted;
  mounted.Write("token", space.IssueToken("app", "mine"));
  RegistryOptions options = space.Options();
  options.connection.service_account_dir = mounted.path();
  const auto registered = [&] {
    return Must(OpenRegistry("kubernetes", options))->Register(service);
  };
  const ScopedEnv host("HOSTNAME", "other");
  Must(registered());
  CHECK(space.Annotations("mine").size() == 1);
  CHECK(space.Annotations("other").empty());
  space.DeletePod("mine");
  space.AddPod("mine");
  CHECK(Fails(registered(), Code::kNotFound, "another pod has its name"));
  mounted.Write("token", GENERATE(false, true) ? space.token() : "not.a.token");
  Must(registered());
  CHECK(space.Annotations("other").size() == 1);
}

TEST_CASE_METHOD(InCluster, "an entry may fill the pod's 256 KiB to the byte", "[registry]") {
  space.AddPod("p", {.annotations = {{"other", std::string(100000, 'o')}}});
  const auto registry = space.Open("p");
  Service service{.name = "s", .nodes = {{.address = ":1"}}};
  Must(registry->Register(service));
  size_t used = 0;
  for (const auto& [key, value] : space.Annotations("p")) used += key.size() + value.size();
  service.version.assign(262144 - used, 'v');
  CHECK(registry->Register(service).ok());
  service.version += 'v';
  CHECK(Fails(registry->Register(service), Code::kInvalidArgument, "262145 bytes"));
}

TEST_CASE_METHOD(InCluster, "a watch of every service takes over the watch of a name",
                 "[registry]") {
  const auto registry = space.Open();
  const Watcher named = Must(registry->Watch({.service = "a"}));
  const Watcher all = Must(registry->Watch({}));
  CHECK(Eventually([&] { return cluster.OpenWatches("pods") == 1; }));
  space.AddPod("p", Declaring("a"));
  CHECK(NextLine(all).starts_with("create a@1"));
  CHECK(NextLine(named).starts_with("create a@1"));
  // The pod came, and then it started.
  CHECK(registry->Stats().events == 2);
  CHECK(cluster.OpenWatches("pods") == 1);
}

TEST_CASE_METHOD(InCluster, "watches on names are narrow, capped, and end when idle",
                 "[registry]") {
  const auto watches = [&](int count) {
    return Eventually([&] { return cluster.OpenWatches("pods") == count; });
  };
  for (const char* name : {"a", "b", "c", "d"}) space.AddPod(name, Declaring(name));
  const auto clock = std::make_shared<ManualClock>();
  RegistryOptions options = space.Options();
  options.connection.clock = clock;
  options.max_named_views = 2;
  const auto registry = Must(OpenRegistry("kubernetes", options));
  const Watcher held = Must(registry->Watch({.service = "a"}));
  CHECK(Resolve(*registry, "b").size() == 1);
  CHECK(registry->Stats().nodes_per_service == std::map<std::string, size_t>{{"a", 1}, {"b", 1}});
  CHECK(watches(2));
  CHECK(Resolve(*registry, "c").size() == 1);
  CHECK(Resolve(*registry, "d").size() == 1);
  CHECK(watches(3));

  CHECK(Eventually([&] {
    clock->Advance(3min);
    return registry->Stats().nodes_per_service.size() == 1;
  }));
  CHECK(watches(1));
  CHECK(Resolve(*registry, "b").size() == 1);

  options.single_view = true;
  const auto single = Must(OpenRegistry("kubernetes", options));
  for (const char* name : {"a", "b", "c"}) CHECK(Resolve(*single, name).size() == 1);
  CHECK(watches(3));
}

TEST_CASE_METHOD(InCluster, "protobuf and JSON give the same pods, in any page size",
                 "[registry]") {
  space.AddPod("pending", {.running = false});
  space.AddPod("unready", Declaring("s", "fd00::1"));
  space.SetReady("unready", false);
  space.AddPod("restarted",
               {.labels = {{"empty", ""}},
                .annotations = {{"text", "é\n\"😀"}, {"big", std::string(99999, 'x')}}});
  space.SetRestarts("restarted", 1, 20, 300);
  space.AddPod("terminating", {.node = "node"});
  space.DeletePod("terminating", true);

  std::vector<std::vector<ObjectPtr>> readings;
  const Query pods{.resource = Resource::Pods()};
  const std::string start = space.MetadataField("pending", "resourceVersion");
  for (const bool protobuf : {true, false}) {
    ClientOptions options = space.Options().connection;
    options.protobuf = protobuf;
    options.page_size = protobuf ? 3 : 1;
    const auto client = Must(Connect(options));
    std::vector<ObjectPtr>& all = readings.emplace_back(Must(client->List(pods, {})).objects);
    REQUIRE(all.size() == 4);
    std::stop_source stop;
    const auto note = [&](WatchEventType, const ObjectPtr& pod) {
      all.push_back(pod);
      if (pod->deleting()) stop.request_stop();
    };
    client->Watch(pods, start, {.on_event = note}, {.stop = stop.get_token()}).IgnoreError();
    all.push_back(Must(client->Patch(pods, "restarted", "{}", {})));
    CHECK(Fails(client->Patch(pods, "absent", "{}", {}), Code::kNotFound,
                "pods \"absent\" not found"));
  }
  CHECK(readings[0].size() == 14);
  CHECK(std::ranges::equal(readings[0], readings[1],
                           [](auto& a, auto& b) { return a->SameState(*b); }));
  const auto& listed = readings[0];
  CHECK(listed[0]->pod_phase() == "Pending");
  CHECK(listed[1]->pod_restarts() == 321);
  CHECK(listed[1]->pod_ready());
  CHECK(listed[2]->deleting());
  CHECK(!listed[3]->pod_ready());
  CHECK(listed[3]->pod_ip() == "fd00::1");
}

TEST_CASE_METHOD(InCluster, "protobuf and JSON give the same containers and IPs", "[registry]") {
  space.AddPod("p", {.running = false});
  space.StartPod("p", "fd00::1", "127.0.0.2");
  space.SetContainer("p", "one", 0);
  ClientOptions options = space.Options().connection;
  options.protobuf = GENERATE(false, true);
  const ObjectPtr pod =
      Must(Must(Connect(options))->List({.resource = Resource::Pods()})).objects.at(0);
  CHECK(pod->pod_second_ip() == "127.0.0.2");
  CHECK(pod->pod_last_start() == 4102444800);
  // Stamps store it, so it must never change.
  CHECK(pod->pod_containers() == 0x8dca15f3bf5874ec);
}

}  // namespace podreg::test
