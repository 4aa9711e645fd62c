#include <csignal>
#include <latch>

#include "podreg/watcher/events.h"
#include "podreg/watcher/informer.h"
#include "podreg/watcher/notifier.h"
#include "podreg/watcher/services.h"
#include "test/cluster/workloads.h"
#include "test/support/deployment_contract.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

class RealDeployments final : public DeploymentWorld, Workloads {
 public:
  DeploymentCache cache() const override { return cache_; }
  void Set(const Deployment& one) override { Deploy(one.name, one.replicas, one.ready_replicas); }
  void Remove(const std::string& name) override { cluster.Call("DELETE", DeploymentPath(name)); }

 private:
  DeploymentCache cache_ = Must(DeploymentCache::Open(ClientThatMayWatch("apps", "deployments")));
};

struct Resources : Workloads {
  Recorder<std::string> seen;

  bool Watches(const std::string& plural, int count) const {
    return Eventually([&] { return cluster.OpenWatches(plural) == count; });
  }

  auto Sink() {
    return [this](const ResourceEvent& event) {
      const std::array<const char*, 3> names{"create", "update", "delete"};
      seen.Add(
          Cat(names.at(static_cast<size_t>(event.operation)), " ", event.kind, " ", event.key()));
    };
  }

  // Widgets are namespaced, and served in v1 and v1beta1. Gadgets have no namespace.
  void DefineCustomKinds() const {
    for (const auto& [kind, plural, scope] :
         {std::tuple("Widget", "widgets", "Namespaced"), {"Gadget", "gadgets", "Cluster"}}) {
      const std::string schema =
          R"("served":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}})";
      cluster.Try("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                  Cat(R"({"metadata":{"name":")", plural,
                      R"(.example.com"},"spec":{"group":"example.com","scope":")", scope,
                      R"(","names":{"kind":")", kind, R"(","plural":")", plural,
                      R"("},"versions":[{"name":"v1beta1","storage":false,)", schema,
                      R"(,{"name":"v1","storage":true,)", schema, "]}}"));
      space.Grant("example.com", plural, R"(["list","watch"])", "", true);
      Await("the definition", [&, name = plural] {
        return Contains(cluster.Try("GET", "/apis/example.com/v1").body, name) &&
               Contains(cluster.Call("GET", "/apis"), "example.com/v1\"");
      });
    }
  }

  void DeleteGadgets() const {
    const std::string path =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com";
    cluster.Call("DELETE", path);
    Await("the definition to go", [&] {
      return cluster.Try("GET", path).code == 404 &&
             !Contains(cluster.Try("GET", "/apis/example.com/v1").body, "gadgets");
    });
  }

  std::string Widgets(const std::string& name = "") const {
    return Cat("/apis/example.com/v1/namespaces/", space.name(), "/widgets",
               name.empty() ? "" : "/", name);
  }

  void AddCustom(const std::string& path, const std::string& kind, const std::string& name) const {
    cluster.Call("POST", path,
                 Cat(R"({"apiVersion":"example.com/v1","kind":")", kind,
                     R"(","size":1.5,"metadata":{"name":")", name, "\"}}"));
  }
};

}  // namespace

std::unique_ptr<DeploymentWorld> MakeDeploymentWorld() {
  return std::make_unique<RealDeployments>();
}

TEST_CASE_METHOD(Resources, "each distinct query is one watch, until its last subscriber goes",
                 "[watchers]") {
  const auto client = ClientThatMayWatch("", "configmaps");
  AddConfigMap("a", R"("labels":{"team":"x"},)");
  const auto lists = [&] {
    return cluster.Metric("apiserver_request_total{",
                          {"resource=\"configmaps\"", "verb=\"LIST\"", "scope=\"namespace\""});
  };
  // The server watches a few ConfigMaps of its own.
  const int idle = cluster.OpenWatches("configmaps");
  const double lists_before = lists();
  std::atomic<int> adds = 0;
  const InformerHandlers handlers{.on_add = [&](const ObjectPtr&) { ++adds; }};
  std::vector<Subscription> subscriptions(50);
  {
    std::latch start(50);
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < 50; ++i) {
      threads.emplace_back([&, i] {
        start.arrive_and_wait();
        subscriptions[i] = Must(Inform(
            client,
            {.resource = Resource::ConfigMaps(), .namespace_name = i % 2 == 0 ? "" : space.name()},
            handlers));
      });
    }
  }
  for (const Subscription& subscription : subscriptions) Must(subscription.WaitForSync(Soon()));
  CHECK(adds == 50);
  CHECK(Watches("configmaps", idle + 1));
  CHECK(lists() == lists_before + 1);
  subscriptions.resize(1);
  subscriptions.push_back(
      Must(Inform(client, {.resource = Resource::ConfigMaps(), .label_selector = "team=x"}, {})));
  CHECK(Watches("configmaps", idle + 2));
  subscriptions.clear();
  CHECK(Watches("configmaps", idle));
}

TEST_CASE_METHOD(Resources,
                 "registries on one client share a watch, and an informer misses nothing",
                 "[watchers]") {
  const RegistryOptions options{.client = Must(Connect(space.Options().connection))};
  const Watcher first = Must(Must(OpenRegistry("kubernetes", options))->Watch({}));
  const Watcher second = Must(Must(OpenRegistry("kubernetes", options))->Watch({}));
  PodSpec pod = Declaring("s");
  pod.annotations["example.com/note"] = "unrelated";
  space.AddPod("p", pod);
  CHECK(NextLine(first) == NextLine(second));
  CHECK(Watches("pods", 1));
  const SharedInformer informer = Must(SharedInformer::Open(
      options.client, {.resource = Resource::Pods(), .label_selector = "micro.mu/type=service"}));
  Must(informer.WaitForSync());
  CHECK(Must(informer.Get("", "p"))->annotations().Find("example.com/note") == "unrelated");
}

TEST_CASE_METHOD(Resources, "handlers get whole objects, and a stuck one delays nobody",
                 "[watchers]") {
  const auto client = ClientThatMayWatch("", "configmaps");
  AddConfigMap("a", R"("annotations":{"note":"x"},)");
  const Query query{.resource = Resource::ConfigMaps(), .representation = Representation::kWhole};
  const auto value = [](const ObjectPtr& object) {
    return JsonAt(object->json(), "kind") + JsonAt(object->json(), "data/k");
  };
  std::timed_mutex gate;
  const Subscription stuck = Must(
      Inform(client, query,
             {.on_update = [&](const auto&, const auto&) { const std::lock_guard lock(gate); }}));
  const std::lock_guard hold(gate);
  const Subscription lively = Must(Inform(
      client, query,
      {.on_add =
           [&](const ObjectPtr& object) {
             seen.Add(Cat("add ", value(object), object->annotations().size()));
           },
       .on_update = [&](const ObjectPtr& before,
                        const ObjectPtr& after) { seen.Add(value(before) + " " + value(after)); },
       .on_delete = [&](const ObjectPtr& object) { seen.Add("delete " + value(object)); }}));
  CHECK(seen.Next() == "add ConfigMapv1");
  cluster.Call("PATCH", space.Path("configmaps/a"), R"({"data":{"k":"w"}})");
  CHECK(seen.Next() == "ConfigMapv ConfigMapw");
  const ObjectPtr bare = Must(client->List({.resource = Resource::ConfigMaps(),
                                            .representation = Representation::kMetadata},
                                           {}))
                             .objects.at(0);
  CHECK(bare->name() == "a");
  CHECK(bare->annotations().size() == 0);
  CHECK(bare->json().empty());
  cluster.Call("DELETE", space.Path("configmaps/a"));
  CHECK(seen.Next() == "delete ConfigMapw");
}

TEST_CASE_METHOD(Resources, "a handler's lookups are never older than its change", "[watchers]") {
  const auto client = ClientThatMayWatch("", "configmaps");
  const int idle = cluster.OpenWatches("configmaps");
  for (const char* name : {"b", "a"}) AddConfigMap(name);
  const Query query{.resource = Resource::ConfigMaps(), .representation = Representation::kWhole};
  const SharedInformer informer = Must(SharedInformer::Open(client, query));
  const auto version = [](const ObjectPtr& object) {
    return std::stoll(std::string(object->resource_version()));
  };
  std::atomic<int> behind = 0;
  const Subscription subscription = Must(informer.Subscribe(
      {.on_add =
           [&](const ObjectPtr& object) {
             std::string line = Cat("add ", object->name(), " among ");
             for (const ObjectPtr& one : Must(informer.List())) line += one->name();
             seen.Add(line);
           },
       .on_update =
           [&](const ObjectPtr& /*before*/, const ObjectPtr& after) {
             if (version(Must(informer.Get("", "a"))) < version(after)) ++behind;
             if (JsonAt(after->json(), "data/k") == "50") seen.Add("last");
           },
       .on_delete =
           [&](const ObjectPtr& object) {
             seen.Add(informer.Get(object->namespace_name(), object->name()).status().ToString());
           }}));
  CHECK(Lines{seen.Next(), seen.Next()} == Lines{"add a among ab", "add b among ab"});
  for (int i = 1; i <= 50; ++i)
    cluster.Call("PATCH", space.Path("configmaps/a"), Cat(R"({"data":{"k":")", i, "\"}}"));
  CHECK(seen.Next() == "last");
  CHECK(behind == 0);
  cluster.Call("DELETE", space.Path("configmaps/b"));
  CHECK(seen.Next().starts_with(Cat("NOT_FOUND: there is no \"", space.name(), "/b\"")));
  CHECK(Fails(informer.Get("elsewhere", "a"), Code::kNotFound));

  // It is the cache that Inform has, and no copy.
  Recorder<ObjectPtr> added;
  const Subscription plain =
      Must(Inform(client, query, {.on_add = [&](const ObjectPtr& object) { added.Add(object); }}));
  CHECK(added.Next() == Must(informer.Get(space.name(), "a")));
  CHECK(Watches("configmaps", idle + 1));
}

TEST_CASE_METHOD(Resources, "a cache that was never filled is not an empty one", "[watchers]") {
  const ScriptedServer silent([](const Exchange& exchange) { exchange.Hang(); });
  const SharedInformer waiting = Must(SharedInformer::Open(
      Must(Connect({.kubeconfig = space.kubeconfig(), .server = silent.url()})),
      {.resource = Resource::Pods()}));
  CHECK(Fails(waiting.Get("", "p"), Code::kUnavailable, "has not arrived"));
  CHECK(Fails(waiting.List(), Code::kUnavailable));

  const SharedInformer nodes = Must(
      SharedInformer::Open(Must(Connect(space.Options().connection)),
                           {.resource = {.plural = "nodes", .kind = "Node", .namespaced = false}}));
  CHECK(Fails(nodes.WaitForSync(), Code::kPermissionDenied));
  CHECK(Fails(nodes.Get("", "node"), Code::kPermissionDenied, "nodes"));
  space.Grant("", "nodes", R"(["list","watch"])", "", true);
  Await("the first list", [&] { return nodes.health().synced(); });
  CHECK(Must(nodes.Get("ignored", "node"))->name() == "node");
  CHECK(Fails(SharedInformer::Open(nullptr, {}), Code::kInvalidArgument));
}

TEST_CASE_METHOD(Resources, "a missing permission or an unknown name is a clear error",
                 "[watchers]") {
  const auto client = Must(Connect(space.Options().connection));
  CHECK(Fails(Must(Inform(client, {.resource = {.plural = "secrets"}}, {})).WaitForSync(Soon()),
              Code::kPermissionDenied, "needs \"list\" on secrets in namespace"));
  CHECK(Fails(Must(Inform(client, {.resource = Resource::Pods(), .label_selector = "a=b=c"}, {}))
                  .WaitForSync(Soon()),
              Code::kInvalidArgument, "cannot list pods"));
  CHECK(Fails(DeploymentCache::Open(client), Code::kPermissionDenied, "deployments.apps"));
  const Notifier notifier = Must(Notifier::Start(
      [&](const auto& trigger) { return WatchEndpoints(client, "", "web", trigger); }));
  CHECK(Fails(notifier.Wait(Soon()), Code::kPermissionDenied, "endpointslices.discovery.k8s.io"));
  CHECK(Fails(ListenToEvents(client, {.kinds = {"pods", "secrets"}}, Sink()),
              Code::kPermissionDenied, "secrets"));
  CHECK(Fails(ListenToEvents(client, {.kinds = {"pods", "Sprocket"}}, Sink()), Code::kNotFound,
              "no resource \"Sprocket\""));
  CHECK(Fails(client->Discover("bindings", {}), Code::kInvalidArgument, "cannot be watched"));
  CHECK(Watches("pods", 0));
  CHECK(Refused(Run(Podreg({"deployments"})), 1, "forbidden"));
  CHECK(Refused(Run(Podreg({"endpoints", "web"})), 1, "forbidden"));
  CHECK(Refused(Run(Podreg({"events", "sprockets"})), 3, "no resource"));
  CHECK(Refused(Run(Podreg({"wait", "pod/x"})), 2, "deployment/NAME"));
}

TEST_CASE_METHOD(Resources, "a Service's ready endpoints are merged over its slices",
                 "[watchers]") {
  const auto client = ClientThatMayWatch("discovery.k8s.io", "endpointslices");
  space.Grant("", "services", R"(["list"])");
  CHECK(Refused(Run(Podreg({"endpoints", "web"})), 3, "no Service \"web\""));
  AddService("web");
  Process command(Podreg({"endpoints", "web", "--watch", "-o", "json"}));
  const Subscription subscription =
      Must(WatchEndpoints(client, "", "web", [&](const auto& endpoints) {
        std::string line;
        for (const ServiceEndpoint& one : endpoints)
          line += Cat(one.port.name, "=", one.address(), " ");
        seen.Add(line);
      }));
  CHECK(seen.Next().empty());
  command.AwaitOutput("[]\n");
  Deploy("web", 3, 3);
  CHECK(Eventually([&] {
    return seen.EndsWith("http=192.0.2.1:8080 http=192.0.2.2:8080 http=192.0.2.3:8080 ");
  }));
  CHECK(Must(client->List({.resource = Resource::EndpointSlices()}, {})).objects.size() >= 2);
  command.AwaitOutput(R"(["192.0.2.1:8080","192.0.2.2:8080","192.0.2.3:8080"])");
  Deploy("web", 3, 1);
  CHECK(Eventually([&] { return seen.EndsWith("http=192.0.2.1:8080 "); }));
  CHECK(MustRun(Podreg({"endpoints", "web"})) ==
        "ADDRESS          PORT   PROTOCOL\n192.0.2.1:8080   http   TCP\n");
  cluster.Call("DELETE", space.Path("services/web"));
  CHECK(Eventually([&] { return seen.EndsWith(""); }));
  command.Signal(SIGINT);
  CHECK(command.Wait() == 0);
}

TEST_CASE_METHOD(Resources, "Services are followed by label, also through a notifier",
                 "[watchers]") {
  const auto client = ClientThatMayWatch("", "services");
  const Subscription subscription =
      Must(WatchServices(client, "", "tier=edge", [&](const auto& services) {
        std::string line;
        for (const KubernetesService& one : services)
          line += Cat(one.name, " ", one.type, " ", one.ports.at(0).number);
        seen.Add(line);
      }));
  const Notifier notifier = Must(Notifier::Start(
      [&](const auto& trigger) { return WatchServices(client, "", "tier=edge", trigger); },
      {.window = 1ms}));
  CHECK(seen.Next().empty());
  CHECK(notifier.Next(Soon()).ok());
  AddService("inner");
  AddService("web", R"({"tier":"edge"})");
  CHECK(seen.Next() == "web ClusterIP 80");
  CHECK(notifier.Next(Soon()).ok());
  cluster.Call("PATCH", space.Path("services/web"), R"({"metadata":{"labels":null}})");
  CHECK(seen.Next().empty());
}

TEST_CASE_METHOD(Resources, "a periodic relist finds what a silent watch missed, and nothing else",
                 "[watchers]") {
  using Type = DeploymentEvent::Type;
  space.Grant("apps", "deployments", R"(["list","watch"])");
  Deploy("goes", 0, 0);
  Deploy("stays", 0, 0);
  Relay relay(cluster.port());
  const auto clock = std::make_shared<ManualClock>();
  const auto client = Must(Connect({.kubeconfig = space.kubeconfig(),
                                    .server = relay.url(),
                                    .dead_path_timeout = 24h,
                                    .frozen_server_timeout = 24h,
                                    .clock = clock}));
  const DeploymentCache cache = Must(DeploymentCache::Open(client, {.relist_period = 1min}));
  REQUIRE(Watches("deployments", 1));
  Recorder<DeploymentEvent> events;
  const Subscription watch = Must(cache.Watch("", [&](const auto& event) { events.Add(event); }));
  Deploy("witness", 0, 0);
  for (int i = 0; i < 3; ++i) CHECK(events.Next().type == Type::kAdded);
  relay.Blackhole();
  cluster.Call("DELETE", DeploymentPath("goes"));
  Deploy("comes", 0, 0);
  clock->Advance(clock->AwaitSleeper());
  CHECK(events.Next() == DeploymentEvent{Type::kDeleted, {"goes"}});
  CHECK(events.Next() == DeploymentEvent{Type::kAdded, {"comes"}});
  Deploy("marker", 0, 0);
  CHECK(events.Next() == DeploymentEvent{Type::kAdded, {"marker"}});
}

TEST_CASE_METHOD(Resources, "wait waits for a deployment to exist and be ready", "[watchers]") {
  space.Grant("apps", "deployments", R"(["list","watch"])", "", true);
  CHECK(Refused(Run(Podreg({"wait", "deployment/web", "--timeout", "10ms"})), 1, "timed out"));
  const ScriptedServer silent([](const Exchange& exchange) { exchange.Hang(); });
  CHECK(Refused(Run(Podreg({"wait", "deployment/web", "--timeout", "10ms", "--request-timeout", "0",
                            "--server", silent.url()})),
                1, "timed out"));
  Process wait(Podreg({"wait", "deployment/web", "--ready", "2", "--timeout", "2m", "-o", "json"}));
  Deploy("web", 3, 2);
  CHECK(wait.Wait() == 0);
  CHECK(wait.out() == "{\"web\":2}\n");
  CHECK(MustRun(Podreg({"deployments"})) == "NAME   READY\nweb    2/3\n");
  CHECK(MustRun(Podreg({"deployments", "-o", "json"})) == "{\"web\":2}\n");
  CHECK(Contains(MustRun(Podreg({"deployments", "-A", "-o", "json"})),
                 Cat("\"", space.name(), "/web\":2")));
}

TEST_CASE_METHOD(Resources, "kinds resolve through discovery, custom ones too", "[watchers]") {
  DefineCustomKinds();
  const auto client = ClientThatMayWatch("", "configmaps");
  const Resource widgets{
      .group = "example.com", .version = "v1", .plural = "widgets", .kind = "Widget"};
  for (const char* name : {"Widget", "widget", "widgets.example.com"})
    CHECK(Must(client->Discover(name, {})) == widgets);
  CHECK(Must(client->Discover("widgets.v1beta1.example.com", {})).version == "v1beta1");
  CHECK(Must(client->Discover("deploy", {})) == Resource::Deployments());

  AddConfigMap("a");
  Lines unknown;
  const Subscription subscription = Must(
      ListenToEvents(client,
                     {.kinds = {"cm", "ConfigMap", "Sprocket", "Widget", "gadgets"},
                      .on_unknown_kind = [&](const std::string& kind,
                                             const absl::Status&) { unknown.push_back(kind); }},
                     Sink()));
  Process command(Podreg({"events", "widgets.example.com", "gadgets", "-o", "json"}));
  command.AwaitOutput("watching");
  CHECK(unknown == Lines{"Sprocket"});
  CHECK(seen.Next() == Cat("create ConfigMap ", space.name(), "/a"));
  AddCustom("/apis/example.com/v1/gadgets", "Gadget", "g");
  CHECK(seen.Next() == "create Gadget g");
  AddCustom(Widgets(), "Widget", "w");
  CHECK(seen.Next() == Cat("create Widget ", space.name(), "/w"));
  cluster.Call("PATCH", Widgets("w"), R"({"size":2})");
  CHECK(seen.Next() == Cat("update Widget ", space.name(), "/w"));
  const Query whole{.resource = widgets, .representation = Representation::kWhole};
  CHECK(JsonAt(Must(client->List(whole, {})).objects.at(0)->json(), "size") == "2");
  command.AwaitOutput(R"({"operation":"create","kind":"Gadget","name":"g"})");
  command.AwaitOutput(Cat(R"({"operation":"update","kind":"Widget","namespace":")", space.name(),
                          R"(","name":"w"})"));
  command.Signal(SIGTERM);
  CHECK(command.Wait() == 0);

  DeleteGadgets();
  CHECK(seen.Next() == "delete Gadget g");
  CHECK(Eventually([&] { return absl::IsNotFound(subscription.health().last_error); }));
}

TEST_CASE_METHOD(Resources, "a kind that is deleted during an outage deletes its objects",
                 "[watchers]") {
  DefineCustomKinds();
  AddCustom("/apis/example.com/v1/gadgets", "Gadget", "last");
  Relay relay(cluster.port());
  ClientOptions options = space.Options().connection;
  options.server = relay.url();
  const Subscription subscription =
      Must(ListenToEvents(Must(Connect(options)), {.kinds = {"gadgets"}}, Sink()));
  CHECK(seen.Next() == "create Gadget last");
  relay.Cut();
  DeleteGadgets();
  relay.Restore();
  CHECK(seen.Next() == "delete Gadget last");
}

TEST_CASE_METHOD(Resources, "events that an outage hid are still emitted, and no others",
                 "[watchers]") {
  space.Grant("", "configmaps", R"(["list","watch"])");
  for (const char* name : {"goes", "reborn", "stays"}) AddConfigMap(name);
  Relay relay(cluster.port());
  ClientOptions options = space.Options().connection;
  options.server = relay.url();
  const Subscription subscription =
      Must(ListenToEvents(Must(Connect(options)), {.kinds = {"configmaps"}}, Sink()));
  for (int i = 0; i < 3; ++i) CHECK(seen.Next().starts_with("create"));
  const LogCapture log;
  relay.Cut();
  REQUIRE(Eventually([&] { return log.Count("cannot list") > 1; }));
  for (const char* name : {"goes", "reborn"})
    cluster.Call("DELETE", space.Path(Cat("configmaps/", name)));
  AddConfigMap("reborn");
  relay.Restore();
  const std::string in = Cat(" ConfigMap ", space.name(), "/");
  CHECK(Lines{seen.Next(), seen.Next(), seen.Next()} ==
        Lines{"delete" + in + "goes", "delete" + in + "reborn", "create" + in + "reborn"});
  AddConfigMap("marker");
  CHECK(seen.Next() == "create" + in + "marker");
}

}  // namespace podreg::test
