// Registries that read through a real podregd, on a real API server.
#include <sys/resource.h>
#include <sys/wait.h>

#include <list>

#define PODREG_CONTRACT_TAG "[remote]"
#include "podreg/registry/selector.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"
#include "test/support/contract.h"
#include "test/support/greeters.h"

namespace podreg::test {
namespace {

using internal::Descriptor;
using State = HealthReport::State;

struct Remote : WithDaemon {
  // With no credentials at all.
  RegistryOptions ReaderOptions() const {
    return {.connection = {.min_retry_delay = 10ms, .max_retry_delay = 100ms}, .daemon = Url("")};
  }
  std::shared_ptr<Registry> OpenReader() const {
    return Must(OpenRegistry("kubernetes", ReaderOptions()));
  }
};

bool Becomes(Registry& registry, State state, std::string_view cause = "") {
  return Eventually([&] {
    const HealthReport health = registry.Health();
    return health.state == state && Contains(health.last_error.ToString(), cause);
  });
}

class RemoteWorld final : public World {
 public:
  RemoteWorld() { remote_.LaunchReady(); }

  std::string space() const override { return remote_.space.name(); }
  std::shared_ptr<Registry> AddPod(const std::string& name, const std::string& ip) override {
    remote_.space.AddPod(name, {.ip = ip});
    RegistryOptions options = remote_.space.Options(name);
    options.daemon = remote_.Url("");
    return Must(OpenRegistry("kubernetes", options));
  }
  void SetReady(const std::string& name, bool ready) override {
    remote_.space.SetReady(name, ready);
  }
  void RemovePod(const std::string& name) override { remote_.space.DeletePod(name); }

 private:
  Remote remote_;
};

}  // namespace

std::unique_ptr<World> MakeWorld() { return std::make_unique<RemoteWorld>(); }

TEST_CASE_METHOD(Remote, "a killed podregd, and a next one that has not synced, delete nothing",
                 "[remote]") {
  for (const char* pod : {"stays", "goes"}) space.AddPod(pod, Declaring("s"));
  space.AddPod("other", Declaring("t"));
  LaunchReady();
  const auto reader = OpenReader();
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  daemon->Signal(SIGKILL);
  REQUIRE(Becomes(*reader, State::kStale, "cannot read from podregd"));
  CHECK(Fails(reader->GetService("t"), Code::kUnavailable, "cannot read from podregd"));
  space.DeletePod("goes");
  space.AddPod("comes", Declaring("s"));
  relay.Cut();
  Launch();
  REQUIRE(Becomes(*reader, State::kStale, "waiting for the first sync"));
  CHECK(Resolve(*reader, "s") == Lines{"s@1 " + NodeOf("goes"), "s@1 " + NodeOf("stays")});
  relay.Restore();
  CHECK(Lines{NextLine(watch), NextLine(watch)} ==
        Lines{"create s@1 " + NodeOf("comes"), "delete s@1 " + NodeOf("goes")});
  // Names recover one after another.
  REQUIRE(Becomes(*reader, State::kSynced));
  CHECK(Resolve(*reader, "t") == Lines{"t@1 " + NodeOf("other")});
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));
}

TEST_CASE_METHOD(Remote, "a second replica gives the difference, and nothing while it is staler",
                 "[remote]") {
  space.AddPod("first", Declaring("s"));
  LaunchReady();
  Relay second_relay(cluster.port());
  const int second_port = FreePort();
  const Process second(
      {BuiltProgram("podregd"), "--kubeconfig", space.kubeconfig(), "--server", second_relay.url(),
       "--xds", "127.0.0.1:0", "--http", Cat("127.0.0.1:", second_port)},
      {.env = {{"PODREG_DAEMON", Url("")}}});
  const auto second_is = [&](const char* state) {
    return Contains(Fetch({.url = Cat("http://127.0.0.1:", second_port, "/v1/health")}).body,
                    state);
  };
  Await("the second replica", [&] { return second_is("synced"); });
  second_relay.Cut();
  Await("its outage", [&] { return second_is("stale"); });

  // In place of a Service.
  std::atomic<int> replica = http_port;
  TcpServer service([&](int fd) {
    const Descriptor upstream(Dial(replica));
    SendAll(upstream.get(), ReadUntil(fd, "\r\n\r\n"));
    for (std::string line;
         !(line = ReadUntil(upstream.get(), "\n")).empty() && SendAll(fd, line);) {
    }
  });
  RegistryOptions options = ReaderOptions();
  options.daemon = Cat("http://127.0.0.1:", service.port());
  options.connection.frozen_server_timeout = 6s;
  const auto reader = Must(OpenRegistry("kubernetes", options));
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  space.AddPod("newer", Declaring("s"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("newer"));
  replica = second_port;
  daemon->Signal(SIGKILL);
  REQUIRE(Becomes(*reader, State::kStale, "podregd is stale: "));
  CHECK(Resolve(*reader, "s").size() == 2);
  space.DeletePod("first");
  second_relay.Restore();
  CHECK(NextLine(watch) == "delete s@1 " + NodeOf("first"));
  CHECK(Becomes(*reader, State::kSynced));
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));
  second.Signal(SIGKILL);
}

TEST_CASE_METHOD(Remote, "podregd's staleness is passed on, and a frozen one is noticed",
                 "[remote]") {
  space.AddPod("p", Declaring("s"));
  LaunchReady();
  RegistryOptions options = ReaderOptions();
  options.connection.frozen_server_timeout = 3s;
  const auto reader = Must(OpenRegistry("kubernetes", options));
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  relay.Cut();
  CHECK(Becomes(*reader, State::kStale, "podregd is stale: "));
  CHECK(Resolve(*OpenReader(), "s") == Lines{"s@1 " + NodeOf("p")});
  relay.Restore();
  CHECK(Becomes(*reader, State::kSynced));
  daemon->Signal(SIGSTOP);
  CHECK(Becomes(*reader, State::kStale, "has sent nothing for 3 s"));
  space.AddPod("q", Declaring("s"));
  daemon->Signal(SIGCONT);
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("q"));
}

TEST_CASE_METHOD(Remote, "a reader of one dialect sees what another dialect hides", "[remote]") {
  PodSpec pod =
      Declaring("s", "127.0.0.1", R"({"name":"s","nodes":[{"id":"n","address":"mu:1"}]})");
  pod.labels.insert({{"micro", "service"}, {"go.micro/s", "service"}});
  pod.annotations["go.micro/s"] = R"({"name":"s","nodes":[{"id":"n","address":"go:1"}]})";
  space.AddPod("p", pod);
  LaunchReady({"--dialect", "micro.mu", "--dialect", "go.micro"});
  const auto reader = OpenReader();
  CHECK(Resolve(*reader, "s") == Lines{"s@ n=mu:1"});
  CHECK(Must(reader->Explain("s")).at(0).reason ==
        "this registry does not read the go.micro dialect");
  RegistryOptions both = ReaderOptions();
  both.dialects = {Dialect::kMicroMu, Dialect::kGoMicro};
  CHECK(Resolve(*Must(OpenRegistry("kubernetes", both)), "s") == Lines{"s@ n=go:1"});
}

TEST_CASE_METHOD(Remote, "the selector, gRPC and the command work with no credentials",
                 "[remote]") {
  Greeters greeters(space);
  const std::string first = greeters.Start("a", "1");
  LaunchReady();
  Await("the greeter", [&] { return Get("/v1/services/greeter").code == 200; });
  const ProcessOptions through{.env = {{"PODREG_DAEMON", Url("")}}};
  Process client({BuiltProgram("greeter_client"), "xds:///greeter"}, through);
  client.AwaitOutput(first);
  CHECK(MustRun({BuiltProgram("podreg"), "--daemon", Url(""), "list", "-o", "json"}) ==
        MustRun(Podreg({"list", "-o", "json"})));
  CHECK(Contains(MustRun({BuiltProgram("through_podregd"), Url(""), "greeter"}), "127.0.0.2:"));
  CHECK(Refused(Run({BuiltProgram("podreg"), "-n", "other", "get", "greeter"}, through), 1,
                "does not serve namespace \"other\""));
  const auto reader = OpenReader();
  const Selector selector = Must(Selector::Create(reader, "greeter"));
  CHECK(Must(selector.Pick()).node().pod == "a");
  client.AwaitOutput(greeters.Start("b", "2"));
  greeters.Terminate({"a"});
  Await("the withdrawal", [&] { return Resolve(*reader, "greeter").size() == 1; });
  for (int i = 0; i < 10; ++i) CHECK(Must(selector.Pick()).node().pod == "b");
  CHECK(FailedCalls(client) == 0);
}

TEST_CASE_METHOD(Remote, "a reader gets plain Services from a podregd that serves them",
                 "[remote]") {
  space.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])");
  LaunchReady({"--backend", "services"});
  const auto reader = OpenReader();
  const Watcher watch = Must(reader->Watch({.service = "web"}));
  const TempDir dir;
  const std::string slice = dir.Write("slice.json", R"({
    "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
    "metadata": {"name": "web-1", "labels": {"kubernetes.io/service-name": "web"}},
    "ports": [{"name": "grpc", "port": 1}, {"name": "http", "port": 2}],
    "endpoints": [{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.2"]}]})");
  cluster.Kubectl({"-n", space.name(), "create", "-f", slice});
  Fold fold;
  REQUIRE(Eventually([&] { return fold.Drain(watch), fold.lines().size() == 4; }));
  CHECK(Must(reader->ListServices()) ==
        Must(Must(OpenRegistry("services", space.Options()))->ListServices()));
  cluster.Kubectl({"-n", space.name(), "delete", "-f", slice});
  CHECK(Eventually([&] { return fold.Drain(watch), fold.lines().empty(); }));
}

TEST_CASE_METHOD(Remote, "an address with no host is one of every family", "[remote]") {
  daemon.emplace(Argv{BuiltProgram("podregd"), "--kubeconfig", space.kubeconfig(), "--xds",
                      Cat(":", xds_port), "--http", Cat(":", http_port)});
  daemon->AwaitOutput(Cat("xDS on :", xds_port, ", HTTP on :", http_port));
  CHECK(Get("/healthz").code == 200);
  const bool has_ipv6 = Contains(ReadFile("/proc/net/if_inet6"), Repeat("0", 31) + "1");
  CHECK(Fetch({.url = Cat("http://[::1]:", http_port, "/healthz")}).code == (has_ipv6 ? 200 : 0));
}

TEST_CASE_METHOD(Remote, "a child of fork leaves its parent's stream alone", "[remote]") {
  LaunchReady();
  auto reader = OpenReader();
  Watcher watch = Must(reader->Watch({.service = "s"}));
  const pid_t child = fork();
  if (child == 0) {
    watch = {};
    reader.reset();
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  space.AddPod("p", Declaring("s"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("p"));
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE_METHOD(Remote, "2,000 readers follow a change, with no thread each", "[crowd]") {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  space.AddPod("old", Declaring("s", "127.0.0.2"));
  LaunchReady();
  const std::string path =
      GENERATE("/v1/watch?protocol=1&dialect=micro.mu&keys=s", "/v1/watch?service=s&replay=true");
  std::list<Descriptor> streams;
  for (int i = 0; i < 2000; ++i) {
    SendAll(streams.emplace_back(Dial(http_port)).get(), Cat("GET ", path, " HTTP/1.0\r\n\r\n"));
  }
  const auto all_get = [&](std::string_view text) {
    return std::ranges::all_of(
        streams, [&](const Descriptor& one) { return ReadUntil(one.get(), text).ends_with(text); });
  };
  REQUIRE(all_get("127.0.0.2:8080"));
  space.AddPod("new", Declaring("s", "127.0.0.3"));
  CHECK(all_get("127.0.0.3:8080"));
  CHECK(ProcessStatus("Threads", Cat(daemon->pid())) < 100);
  CHECK(Resolve(*OpenReader(), "s").size() == 2);
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
}

TEST_CASE_METHOD(Remote, "with few descriptors, a crowd of HTTP clients starves no probe",
                 "[crowd]") {
  daemon.emplace(Argv{"sh", "-c", R"(ulimit -n 128 && exec "$@")", "sh", BuiltProgram("podregd"),
                      "--kubeconfig", space.kubeconfig(), "--xds", "127.0.0.1:0", "--http",
                      Cat("127.0.0.1:", http_port)});
  Await("podregd", [&] { return Get("/readyz").code == 200; });
  CHECK(Contains(daemon->err(), "leaves room for 45 HTTP connections"));
  std::list<Descriptor> crowd;
  int streams = 0;
  for (int i = 0; i < 150; ++i) {
    SendAll(crowd.emplace_back(Dial(http_port)).get(),
            "GET /v1/watch HTTP/1.1\r\nHost: localhost\r\n\r\n");
    streams += Contains(ReadUntil(crowd.back().get(), "\r\n"), " 200 ") ? 1 : 0;
  }
  for (int i = 0; i < 150; ++i) crowd.emplace_back(Dial(http_port));
  CHECK(streams == 22);
  const Descriptor probe(Dial(http_port));
  SendAll(probe.get(), "GET /healthz HTTP/1.0\r\n\r\n");
  CHECK(Contains(ReadUntil(probe.get(), "\r\n"), " 200 "));
  crowd.clear();
  CHECK(Eventually([&] { return OpenReader()->WaitForSync("s").ok(); }));
}

}  // namespace podreg::test
