#include <fcntl.h>
#include <sys/stat.h>

#include <list>

#include "podreg/grpc/xds_server.h"
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"
#include "test/support/greeters.h"

namespace podreg::test {
namespace {

using internal::Descriptor;

std::string RequestFor(const std::string& path) { return "GET " + path + " HTTP/1.0\r\n\r\n"; }

TEST_CASE_METHOD(WithDaemon, "the service routes answer as list and get do", "[daemon]") {
  space.AddPod("a", Declaring("x_y", "127.0.0.2", R"({"name":"x/y","nodes":[{"address":":1"}]})"));
  space.AddPod("b", Declaring("s"));
  space.AddPod("c", Declaring("s"));
  space.SetReady("c", false);
  LaunchReady();
  CHECK(Get("/v1/services").body == MustRun(Podreg({"list", "-o", "json"})));
  CHECK(Get("/v1/services/x%2Fy").body == MustRun(Podreg({"get", "x/y", "-o", "json"})));
  CHECK(JsonAt(Get("/v1/not-live").body, "0/reason") == "the pod is not Ready");
  CHECK(Contains(Get("/").body, "<title>podreg</title>"));
  for (const char* path : {"/v1/services/absent", "/v1/services/", "/v1/services/%ff", "/other"}) {
    const HttpReply reply = Get(path);
    CHECK(reply.code == 404);
    CHECK(reply.content_type == "application/json");
    CHECK_FALSE(JsonAt(reply.body, "error").empty());
  }
  CHECK(Get("/v1/watch?service=s.").code == 400);
  const Descriptor head(Dial(http_port));
  SendAll(head.get(),
          "HEAD /v1/watch HTTP/1.1\r\nHost: localhost\r\n\r\n" + RequestFor("/healthz"));
  ReadUntil(head.get(), "\r\n\r\n");
  CHECK(ReadUntil(head.get(), "\r\n").starts_with("HTTP/1.1 200"));
  CHECK(Refused(Run({BuiltProgram("podregd"), "--http", "nonsense"}), 2, "not IP:PORT"));
  CHECK(Refused(Run({BuiltProgram("podregd"), "--kubeconfig", space.kubeconfig(), "--xds",
                     "127.0.0.1:0", "--http", Cat("127.0.0.1:", http_port)}),
                1, "cannot listen for HTTP"));
}

TEST_CASE_METHOD(WithDaemon, "text from annotations stays text in events and labels", "[daemon]") {
  const std::string nasty = R"(a\"}\n\ndata: b)";
  const std::string key = "a____data__b";
  LaunchReady();
  const Descriptor stream(Dial(http_port));
  SendAll(stream.get(), RequestFor("/v1/watch?replay=true"));
  CHECK(Contains(ReadUntil(stream.get(), "event: replayed\ndata: {}\n\n"), "text/event-stream"));
  space.AddPod("corrupt", Declaring("s", "127.0.0.1", "{"));
  space.AddPod("p",
               Declaring(key, "127.0.0.2",
                         Cat(R"({"name":")", nasty, R"(","version":"1","nodes":[{"address":":1",)",
                             R"("metadata":{"__address__":"x","a.b":"\n"}}]})")));
  ReadUntil(stream.get(), "data: ");
  CHECK(JsonAt(ReadUntil(stream.get(), "\n"), "service/name") == "a\"}\n\ndata: b");
  CHECK(HasMetric(Cat("podreg_nodes{namespace=\"", space.name(), "\",service=\"", nasty,
                      "\",version=\"1\"} 1")));
  CHECK(HasMetric("podreg_skipped_entries_total 1"));
  CHECK(HasMetric("podreg_events_total 4"));
  CHECK(
      Get("/v1/prometheus").body ==
      Cat(R"([{"targets":["127.0.0.2:1"],"labels":{"meta___address__":"x","meta_a_b":"\n","namespace":")",
          space.name(), R"(","pod":"p","service":")", nasty, R"(","version":"1"}}])", "\n"));
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
}

TEST_CASE_METHOD(WithDaemon, "nothing is served before the first sync, and all through an outage",
                 "[daemon]") {
  space.AddPod("p", Declaring("s", "127.0.0.2"));
  relay.Cut();
  Launch();
  AdsClient early(xds_port);
  // The second request adds nothing, and must not cancel what the first is owed.
  early.Want(kListenerType, {"s"});
  early.Want(kListenerType, {"s"});
  early.Want(kAssignmentType, {"s"});
  REQUIRE(HasMetric("podreg_xds_clients 1"));
  REQUIRE(Eventually([&] { return Contains(Get("/v1/services/s").body, "connection to"); }));
  CHECK(Get("/healthz").code == 200);
  CHECK(Get("/readyz").code == 503);
  CHECK(Get("/v1/prometheus").code == 503);
  CHECK(HasMetric("podreg_xds_responses_total 0"));
  relay.Restore();
  CHECK(Lines{early.Next(), early.Next()} == Lines{"s", "s[127.0.0.2:8080]"});

  relay.Cut();
  CHECK(HasMetric("podreg_synced 0"));
  CHECK_FALSE(Contains(Get("/metrics").body, "\npodreg_stale_seconds 0\n"));
  CHECK(JsonAt(Get("/v1/health").body, "state") == "stale");
  CHECK(Get("/readyz").code == 200);
  CHECK(Get("/v1/services/s").code == 200);
  AdsClient late(xds_port);
  // A client that has moved so often is left in peace by a stale podregd for a while.
  late.version = "9/";
  late.Want(kAssignmentType, {"s"});
  CHECK(late.Next() == "s[127.0.0.2:8080]");
  space.DeletePod("p");
  relay.Restore();
  // Once all is well, its count of moves starts again.
  CHECK(Eventually([&] { return late.Next() == "s[]" && late.version.starts_with("0/"); }));
}

TEST_CASE_METHOD(WithDaemon, "a client goes on working through podregd's restart", "[daemon]") {
  Greeters greeters(space);
  const std::string first = greeters.Start("a", "1");
  LaunchReady();
  Await("the greeter", [&] { return Get("/v1/services/greeter").code == 200; });
  Process client(
      {BuiltProgram("greeter_client"), "xds:///greeter", "--own-bootstrap"},
      {.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", xds_port))}}});
  client.AwaitOutput(first);
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
  const std::string second = greeters.Start("b", "2");
  const size_t calls = client.lines().size();
  Await("more calls", [&] { return client.lines().size() > calls + 50; });
  LaunchReady();
  client.AwaitOutput(second);
  CHECK(FailedCalls(client) == 0);
}

TEST_CASE_METHOD(WithDaemon, "500 xDS streams all follow a rolling update", "[daemon]") {
  for (const char* host : {"1", "2"})
    space.AddPod(Cat("old", host), Declaring("s", Cat("127.0.1.", host)));
  LaunchReady();
  std::list<AdsClient> clients;
  for (int i = 0; i < 500; ++i) clients.emplace_back(xds_port).Want(kAssignmentType, {"s"});
  const auto all_get = [&](const std::string& addresses) {
    return std::ranges::all_of(clients, [&](AdsClient& client) {
      const bool right = client.Next() == "s[" + addresses + "]";
      client.Want(kAssignmentType, {"s"});
      return right;
    });
  };
  REQUIRE(all_get("127.0.1.1:8080 127.0.1.2:8080"));
  space.AddPod("new1", Declaring("s", "127.0.2.1"));
  REQUIRE(all_get("127.0.1.1:8080 127.0.1.2:8080 127.0.2.1:8080"));
  space.DeletePod("old1");
  REQUIRE(all_get("127.0.1.2:8080 127.0.2.1:8080"));
  space.AddPod("new2", Declaring("s", "127.0.2.2"));
  REQUIRE(all_get("127.0.1.2:8080 127.0.2.1:8080 127.0.2.2:8080"));
  space.DeletePod("old2");
  REQUIRE(all_get("127.0.2.1:8080 127.0.2.2:8080"));
  CHECK(HasMetric("podreg_xds_clients 500"));
  CHECK(HasMetric("podreg_xds_responses_total 2500"));
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
}

TEST_CASE_METHOD(WithDaemon, "open streams and stalled clients starve nobody", "[daemon]") {
  LaunchReady({"--max-http-connections", "16", "--max-event-streams", "4"});
  std::list<Descriptor> streams;
  for (int i = 0; i < 4; ++i) {
    SendAll(streams.emplace_back(Dial(http_port)).get(), RequestFor("/v1/watch"));
    CHECK(Contains(ReadUntil(streams.back().get(), "\r\n\r\n"), " 200 "));
  }
  CHECK(Contains(Get("/v1/watch").body, "limit of 4 event streams"));
  std::list<Descriptor> stalled;
  for (int i = 0; i < 100; ++i)
    SendAll(stalled.emplace_back(Dial(http_port)).get(), "GET /healthz HT");
  CHECK(Contains(ReadUntil(stalled.front().get(), "}"), "limit of 16 connections"));
  const Descriptor probe(Dial(http_port));
  SendAll(probe.get(), RequestFor("/healthz"));
  CHECK(ReadUntil(probe.get(), "\r\n\r\nok").ends_with("ok"));

  // Three streams are never read, while far more than a socket holds goes by.
  space.AddPod("p", Declaring("s"));
  for (int i = 0; i < 60; ++i) {
    space.Annotate("p", "micro.mu/service-s",
                   Cat(R"({"name":"s","metadata":{"k":")", i, std::string(100000, 'x'),
                       R"("},"nodes":[{"address":":1"}]})"));
  }
  CHECK(ReadUntil(streams.front().get(), "\"create\"").ends_with("\"create\""));
  CHECK(Eventually([&] { return Contains(Get("/v1/services/s").body, "\"59xxx"); }));
  streams.pop_back();
  CHECK(Eventually([&] {
    const Descriptor next(Dial(http_port));
    SendAll(next.get(), RequestFor("/v1/watch"));
    return Contains(ReadUntil(next.get(), "\r\n"), " 200 ");
  }));
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
}

TEST_CASE_METHOD(WithDaemon, "a stderr that nobody reads stops neither the view nor the exit",
                 "[daemon]") {
  const TempDir dir;
  const std::string pipe = dir / "stderr";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  const Descriptor reader(open(pipe.c_str(), O_RDWR | O_CLOEXEC));
  daemon.emplace(Argv{"sh", "-c", R"(exec "$@" 2>"$0")", pipe, BuiltProgram("podregd"),
                      "--kubeconfig", space.kubeconfig(), "--xds", "127.0.0.1:0", "--http",
                      Cat("127.0.0.1:", http_port)});
  Await("podregd", [&] { return Get("/readyz").code == 200; });
  constexpr int kPods = 4;
  constexpr int kEntries = 3000;
  PodSpec corrupt = Declaring("s", "127.0.0.1", "{");
  for (int i = 1; i < kEntries; ++i) {
    PodSpec one = Declaring(Cat("s", i), "", "{");
    corrupt.labels.merge(one.labels);
    corrupt.annotations.merge(one.annotations);
  }
  for (int pod = 0; pod < kPods; ++pod) space.AddPod(Cat("corrupt-", pod), corrupt);
  space.AddPod("good", Declaring("s"));
  REQUIRE(Eventually([&] { return Get("/v1/services/s").code == 200; }));

  if (GENERATE(false, true)) {
    const std::string said = ReadUntil(reader.get(), "podregd: dropped ");
    const long dropped = std::stol(ReadUntil(reader.get(), " messages"));
    // One line says where it listens, and one that it may not read nodes.
    CHECK(std::ranges::count(said, '\n') - 2 + dropped == long{kPods} * kEntries);
  }
  daemon->Signal(SIGTERM);
  CHECK(daemon->Wait() == 0);
}

TEST_CASE_METHOD(WithDaemon, "the server accepts the manifests, whose rights only read",
                 "[daemon]") {
  cluster.Kubectl(
      {"label", "namespace", space.name(), "pod-security.kubernetes.io/warn=restricted"});
  cluster.Kubectl({"-n", space.name(), "apply", "--warnings-as-errors", "-f",
                   SourcePath("docs/deploy/podregd.yaml")});
  cluster.Kubectl({"label", "namespace", space.name(), "pod-security.kubernetes.io/warn-"});
  const std::string token = space.IssueToken("podregd");
  space.AddPod("p", Declaring("s"));
  daemon.emplace(Argv{BuiltProgram("podregd"), "--kubeconfig",
                      cluster.Kubeconfig(token, space.name()), "--xds", "127.0.0.1:0", "--http",
                      Cat("127.0.0.1:", http_port)});
  const std::string deployment =
      cluster.Kubectl({"-n", space.name(), "get", "deployment/podregd", "-o", "json"});
  for (const char* probe : {"livenessProbe", "readinessProbe"}) {
    const std::string path =
        JsonAt(deployment, Cat("spec/template/spec/containers/0/", probe, "/httpGet/path"));
    CHECK(Eventually([&] { return Get(path).body == "ok\n"; }));
  }
  CHECK(Get("/v1/services/s").code == 200);
  CHECK(cluster.Try("PATCH", space.Path("pods/p"), "{}", token).code == 403);
}

}  // namespace
}  // namespace podreg::test
