// Each fault ends with the results folded, GetService and the server's pods all alike.
#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "podreg/watcher/informer.h"
#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

struct Faulted : InCluster {
  Relay relay{cluster.port()};
  RegistryOptions options = space.Options();
  std::shared_ptr<Registry> registry;
  std::optional<Watcher> watcher;
  Fold fold;

  Faulted() {
    options.connection.server = relay.url();
    for (const char* pod : {"stays", "goes", "reborn"}) space.AddPod(pod, Declaring("s"));
  }

  void Start() {
    registry = Must(OpenRegistry("kubernetes", options));
    watcher = Must(registry->Watch({.service = "s", .replay = true}));
    REQUIRE(Drain() == 3);
    // An event shows that the watch is open.
    space.Annotate("stays", "touched", "yes");
    Await("the watch", [&] { return registry->Stats().events > 0; });
  }

  size_t Drain() { return fold.Drain(watcher.value()); }

  void ChangePods() const {
    space.DeletePod("goes");
    space.DeletePod("reborn");
    space.AddPod("reborn", Declaring("s", "127.0.0.2"));
    space.AddPod("comes", Declaring("s"));
  }

  bool Stale(Code code) const {
    return Eventually([&] {
      const HealthReport health = registry->Health();
      return health.state == HealthReport::State::kStale && health.last_error.code() == code;
    });
  }

  void ExpectServersView() {
    const std::string list = cluster.Call("GET", space.Path("pods"));
    Lines truth;
    for (std::string pod; !(pod = JsonAt(list, Cat("items/", truth.size()))).empty();) {
      truth.push_back("s@1 " + NodeOf(JsonAt(pod, "metadata/name"), JsonAt(pod, "status/podIP")));
    }
    Eventually([&] {
      Drain();
      return fold.lines() == truth && registry->Health().synced();
    });
    CHECK(fold.lines() == truth);
    CHECK(Resolve(*registry, "s") == truth);
    CHECK(registry->Health().synced());
  }
};

TEST_CASE_METHOD(Faulted, "a restart of the API server gives exactly the difference", "[faults]") {
  Start();
  const auto before = std::chrono::system_clock::now();
  cluster.KillApiServer();
  REQUIRE(Stale(Code::kUnavailable));
  relay.Cut();
  const HealthReport health = registry->Health();
  CHECK(health.since >= before);
  CHECK(Resolve(*registry, "s").size() == 3);
  CHECK(Fails(registry->GetService("other"), Code::kUnavailable, relay.url()));
  cluster.StartApiServer();
  ChangePods();
  CHECK(registry->Health().since == health.since);
  CHECK(registry->Stats().stale_for > 0ms);
  CHECK(Drain() == 0);

  relay.Restore();
  for (const std::string& expected :
       {"create s@1 " + NodeOf("comes"), "update s@1 " + NodeOf("reborn", "127.0.0.2"),
        "delete s@1 " + NodeOf("goes")}) {
    const Result result = Must(watcher.value().Next(Soon()));
    CHECK(Describe(result) == expected);
    fold.Apply(result);
  }
  ExpectServersView();
}

TEST_CASE_METHOD(Faulted, "a wiped etcd is noticed, though the versions run backwards",
                 "[faults]") {
  options.connection.kubeconfig = cluster.Kubeconfig(cluster.admin_token(), space.name());
  Start();
  cluster.Wipe();
  const Space again(cluster, space.name());
  again.AddPod("after", Declaring("s"));
  ExpectServersView();
  CHECK(fold.lines().size() == 1);
}

TEST_CASE_METHOD(Faulted, "a dead path is noticed", "[faults]") {
  options.connection.dead_path_timeout = 3s;
  options.connection.frozen_server_timeout = 24h;
  Start();
  relay.Blackhole();
  ChangePods();
  ExpectServersView();
  CHECK(Fails(registry->Health().last_error, Code::kUnavailable, "cannot watch"));
}

TEST_CASE_METHOD(Faulted, "a frozen server is noticed", "[faults]") {
  options.connection.frozen_server_timeout = 3s;
  Start();
  cluster.SignalApiServer(SIGSTOP);
  const bool noticed = Stale(Code::kDeadlineExceeded);
  const size_t nodes = Resolve(*registry, "s").size();
  cluster.SignalApiServer(SIGCONT);
  CHECK(noticed);
  CHECK(nodes == 3);
  ChangePods();
  ExpectServersView();
}

TEST_CASE_METHOD(Faulted, "a server that has lost its etcd is stale until it has it back",
                 "[faults]") {
  options.connection.frozen_server_timeout = 4s;
  options.connection.request_timeout = 24h;
  const auto patient = Must(OpenRegistry("kubernetes", options));
  Must(patient->WaitForSync("s", {.deadline = Soon()}));
  options.connection.request_timeout = 2s;
  // Start ends with an event, so this watch has made progress, and the server ends it on time.
  Start();
  const auto everywhere = Must(Connect({.kubeconfig = cluster.admin_kubeconfig()}));
  const Query all{.resource = Resource::Pods(), .namespace_name = kAllNamespaces};
  CHECK(std::stoull(Must(everywhere->CurrentVersion(all))) >=
        std::stoull(space.MetadataField("stays", "resourceVersion")));
  {
    cluster.SignalEtcd(SIGSTOP);
    const absl::Cleanup resume = [&] { cluster.SignalEtcd(SIGCONT); };
    // Left to itself, the server would give up on a read after a minute.
    REQUIRE(Eventually([&] { return !patient->Health().synced(); }, 50s));
    REQUIRE(Stale(Code::kDeadlineExceeded));
    const LogCapture log;
    const HealthReport first = registry->Health();
    const uint64_t errors = registry->Stats().errors;
    REQUIRE(Eventually([&] { return registry->Stats().errors >= errors + 2; }));
    CHECK(registry->Health().state == HealthReport::State::kStale);
    CHECK(registry->Health().since == first.since);
    CHECK(log.Count("in sync again") == 0);
    CHECK(Resolve(*registry, "s").size() == 3);
    CHECK(Fails(everywhere->CurrentVersion(all, {.deadline = After(500ms)}),
                Code::kDeadlineExceeded));
  }
  ChangePods();
  ExpectServersView();
}

TEST_CASE_METHOD(InCluster, "WaitForSync gives up when it is told to, and the watch goes on",
                 "[faults]") {
  space.AddPod("p", Declaring("s"));
  RegistryOptions options = space.Options();
  options.timeout = options.connection.request_timeout = 24h;
  const auto registry = Must(OpenRegistry("kubernetes", options));
  std::stop_source stop;
  stop.request_stop();
  cluster.SignalApiServer(SIGSTOP);
  const absl::Status late = registry->WaitForSync("s", {.deadline = After(10ms)});
  const absl::Status stopped = registry->WaitForSync("s", {.stop = stop.get_token()});
  const std::string_view state = ToString(registry->Health().state);
  cluster.SignalApiServer(SIGCONT);
  CHECK(Fails(late, Code::kDeadlineExceeded));
  CHECK(Fails(stopped, Code::kCancelled));
  CHECK(std::string(state) == "starting");
  CHECK(Eventually([&] { return registry->Health().synced(); }));
  CHECK(registry->WaitForSync("s", {.deadline = Deadline()}).ok());
  CHECK(Resolve(*registry, "s").size() == 1);
}

TEST_CASE_METHOD(Faulted, "a quiet watch that the server ends is resumed with no relist",
                 "[faults]") {
  options.connection.frozen_server_timeout = 3s;
  const auto ended = [&] {
    return cluster.Metric("apiserver_request_total{",
                          {"resource=\"pods\"", "verb=\"WATCH\"", "scope=\"namespace\""});
  };
  Start();
  const double before = ended();
  REQUIRE(Eventually([&] { return ended() >= before + 2; }));
  ChangePods();
  ExpectServersView();
  CHECK(registry->Stats().relists <= registry->Stats().errors);
}

TEST_CASE_METHOD(Faulted, "a revoked token and a revoked right are outages", "[faults]") {
  const TempDir dir;
  space.AddAccount("brief");
  const std::string user = Cat("system:serviceaccount:", space.name(), ":brief");
  space.Grant("", "pods", R"(["list","watch"])", user);
  dir.Write("token", space.IssueToken("brief"));
  options.connection.kubeconfig =
      dir.Write("config", absl::StrReplaceAll(ReadFile(cluster.Kubeconfig("X", space.name())),
                                              {{"token: 'X'", "tokenFile: token"}}));
  const auto clock = std::make_shared<ManualClock>();
  options.connection.clock = clock;
  const std::jthread fast_forward([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      clock->Advance(1min);
      std::this_thread::sleep_for(20ms);
    }
  });
  Start();
  const LogCapture log;
  const auto reconnect = [&] {
    relay.Cut();
    relay.Restore();
  };

  dir.Write("token", "SECRET-that-the-server-does-not-know");
  REQUIRE(Eventually([&] {
    reconnect();
    return absl::IsUnauthenticated(registry->Health().last_error);
  }));
  cluster.Call("DELETE",
               "/apis/rbac.authorization.k8s.io/v1/namespaces/" + space.name() + "/rolebindings");
  const std::string rotated = space.IssueToken("brief");
  Await("the revocation",
        [&] { return cluster.Try("GET", space.Path("pods"), "", rotated).code == 403; });
  dir.Write("token", rotated);
  REQUIRE(Stale(Code::kPermissionDenied));
  ChangePods();
  CHECK(Drain() == 0);
  space.Grant("", "pods", R"(["list","watch"])", user);
  ExpectServersView();
  CHECK(log.Count("HTTP 401") > 0);
  CHECK(log.Count("SECRET") + log.Count(rotated) == 0);
}

TEST_CASE_METHOD(Faulted, "a right to one pod alone is enough to resume its watch", "[faults]") {
  space.AddAccount("narrow");
  cluster.Kubectl({"-n", space.name(), "create", "role", "narrow", "--verb=list,watch",
                   "--resource=pods", "--resource-name=stays"});
  cluster.Kubectl({"-n", space.name(), "create", "rolebinding", "narrow", "--role=narrow",
                   "--serviceaccount=" + space.name() + ":narrow"});
  options.connection.kubeconfig = cluster.Kubeconfig(space.IssueToken("narrow"), space.name());
  const auto clock = std::make_shared<ManualClock>();
  options.connection.clock = clock;
  const auto client = Must(Connect(options.connection));
  const Query own{.resource = Resource::Pods(), .field_selector = "metadata.name=stays"};
  Await("the right", [&] { return client->List(own).ok(); });
  std::atomic<int> updates = 0;
  const Subscription subscription =
      Must(Inform(client, own, {.on_update = [&](const auto&, const auto&) { ++updates; }}));
  Must(subscription.WaitForSync(Soon()));
  space.Annotate("stays", "touched", "once");
  Await("the watch", [&] { return updates == 1; });
  const LogCapture log;
  relay.Cut();
  const Duration delay = clock->AwaitSleeper();
  relay.Restore();
  space.Annotate("stays", "touched", "twice");
  clock->Advance(delay);
  Eventually([&] { return updates == 2 || log.Count("403") > 0; });
  CHECK(updates == 2);
  CHECK(log.Count("403") == 0);
}

TEST_CASE("a throttled client waits for Retry-After and catches up", "[faults]") {
  Faulted test;
  ControlPlane& cluster = test.cluster;
  cluster.Kubectl({"apply", "-f", "-"},
                  absl::StrReplaceAll(ReadFile(SourcePath("test/data/one-seat.yaml")),
                                      {{"name: slow, namespace: reg",
                                        "name: app, namespace: " + test.space.name()}}));
  test.Start();
  // A PATCH whose body never comes holds the only seat.
  std::optional<Process> holder;
  const auto throttled = [&] {
    return cluster.Try("GET", test.space.Path("pods"), "", test.space.token()).code == 429;
  };
  REQUIRE(Eventually([&] {
    holder.emplace(
        Argv{"openssl", "s_client", "-quiet", "-connect", Cat("127.0.0.1:", cluster.port())},
        ProcessOptions{.input =
                           Cat("PATCH ", test.space.Path("pods/stays"), " HTTP/1.1\r\nHost: x\r\n",
                               "Authorization: Bearer ", test.space.token(), "\r\nContent-Type: ",
                               "application/merge-patch+json\r\nContent-Length: 99\r\n\r\n{")});
    std::this_thread::sleep_for(200ms);
    return Eventually(throttled, 2s);
  }));
  const auto rejected = [&] {
    return cluster.Metric("apiserver_flowcontrol_rejected_requests_total{", {"\"jail\""});
  };
  const double before = rejected();
  test.relay.Cut();
  test.relay.Restore();
  test.ChangePods();
  REQUIRE(Eventually([&] { return rejected() > before; }));

  const auto clock = std::make_shared<ManualClock>();
  test.options.connection.clock = clock;
  test.options.connection.request_timeout = 24h;
  const auto client = Must(Connect(test.options.connection));
  auto list = std::async(std::launch::async,
                         [&] { return client->List({.resource = Resource::Pods()}, {}); });
  CHECK(clock->AwaitSleeper() >= 1s);
  holder.reset();
  test.ExpectServersView();
  Await("the list", [&] {
    clock->Advance(5s);
    return list.wait_for(100ms) == std::future_status::ready;
  });
  CHECK(Must(list.get()).objects.size() == 3);
}

TEST_CASE_METHOD(Faulted, "a version that has expired is listed anew", "[compaction]") {
  const auto clock = std::make_shared<ManualClock>();
  options.connection.clock = clock;
  Start();
  const std::string expired = space.MetadataField("stays", "resourceVersion");
  relay.Cut();
  REQUIRE(Stale(Code::kUnavailable));
  ChangePods();
  cluster.Compact();
  relay.Restore();
  CHECK(Fails(
      Must(Connect(options.connection))->Watch({.resource = Resource::Pods()}, expired, {}, {}),
      Code::kOutOfRange, "HTTP 410"));
  // The clock stood still, so the next step is to resume from the expired version.
  clock->Advance(1s);
  ExpectServersView();
  CHECK(registry->Stats().relists == 1);
  CHECK(registry->Stats().errors == 1);
}

TEST_CASE_METHOD(Faulted, "a page that has expired restarts the list", "[compaction]") {
  std::atomic<int> expired = 0;
  // Between two pages, it changes the pods and compacts. Every answer is the real server's.
  const ScriptedServer front([&](const Exchange& exchange) {
    if (exchange.IsWatch()) {
      exchange.Begin();
      return exchange.Hang();
    }
    if (Contains(exchange.head, "continue=") && expired == 0) {
      ChangePods();
      cluster.Compact();
    }
    const HttpReply reply =
        cluster.Try("GET", exchange.head.substr(4, exchange.head.find(" HTTP/") - 4));
    if (reply.code == 410) ++expired;
    exchange.Reply(static_cast<int>(reply.code), reply.body);
  });
  options.connection.server = front.url();
  options.connection.page_size = 1;
  registry = Must(OpenRegistry("kubernetes", options));
  watcher = Must(registry->Watch({.service = "s", .replay = true}));
  CHECK(expired == 1);
  ExpectServersView();
}

}  // namespace
}  // namespace podreg::test
