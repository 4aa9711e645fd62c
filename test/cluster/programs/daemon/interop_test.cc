// podregd with programs that others wrote. ./dev interop installs them.
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "podreg/grpc/xds_server.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"
#include "test/support/greeters.h"

namespace podreg::test {
namespace {

TEST_CASE("our xDS fields are those of Envoy's files", "[interop]") {
  const std::string proto = SourcePath("registry/plugins/grpc/podreg_xds.proto");
  const std::string checker = SourcePath("test/interop/check_protos.js");
  CHECK(Contains(MustRun({"node", checker, proto}), "64 fields match"));
  const TempDir dir;
  const std::string wrong =
      dir.Write("wrong.proto",
                absl::StrReplaceAll(ReadFile(proto), {{"api_listener = 19", "api_listener = 18"}}));
  CHECK(Contains(Run({"node", checker, wrong}).err, "api_listener has another number"));
}

TEST_CASE_METHOD(WithDaemon, "grpc-js fails no call through an update, an outage and a restart",
                 "[interop]") {
  Greeters greeters(space);
  const std::string first = greeters.Start("a", "1");
  LaunchReady();
  Await("the greeter", [&] { return Get("/v1/services/greeter").code == 200; });
  Process client(
      {"node", SourcePath("test/interop/client.js")},
      {.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", xds_port))}}});
  const auto keeps_calling = [&] {
    const size_t calls = client.lines().size();
    return Eventually([&] { return client.lines().size() > calls + 50; });
  };
  client.AwaitOutput(first);
  client.AwaitOutput(greeters.Start("b", "2"));
  greeters.Terminate({"a"});
  CHECK(HasMetric("podreg_xds_rejections_total 0"));
  relay.Cut();
  CHECK((HasMetric("podreg_synced 0") && keeps_calling()));
  daemon.reset();
  CHECK(keeps_calling());
  Launch();
  CHECK((HasMetric("podreg_xds_clients 1") && keeps_calling()));
  relay.Restore();
  client.AwaitOutput(greeters.Start("c", "3"));
  CHECK(FailedCalls(client) == 0);
  greeters.Terminate({"b", "c"});
  client.AwaitOutput("failed with code 14");
  client.AwaitOutput(greeters.Start("d", "4"));
}

TEST_CASE_METHOD(WithDaemon, "Prometheus discovers and scrapes a registered node", "[interop]") {
  const ScriptedServer node(
      [](const Exchange& exchange) { exchange.Reply(200, "orders_open 42\n", "text/plain"); });
  space.AddPod("p");
  Must(space.Open("p")->Register(
      {.name = "a\"\n1",
       .version = "1.2",
       .metadata = {{"team", "shop"}},
       .nodes = {{.address = node.url().substr(7), .metadata = {{"k8s.zone", "é"}}}}}));
  LaunchReady();
  // The configuration is the manual's.
  const std::string manual = ReadFile(SourcePath("docs/podregd.md"));
  const size_t start = manual.find("scrape_configs:");
  const TempDir dir;
  const std::string config =
      absl::StrReplaceAll(manual.substr(start, manual.find("```", start) - start),
                          {{"podregd.shop:18080", Cat("127.0.0.1:", http_port)}});
  const std::string address = Cat("127.0.0.1:", FreePort());
  const Process prometheus({"prometheus", "--config.file",
                            dir.Write("config.yml", "global: {scrape_interval: 1s}\n" + config),
                            "--storage.tsdb.path", dir / "data", "--web.listen-address", address});
  const auto query = [&](const std::string& metric) {
    std::string sample;
    Await(metric, [&] {
      const HttpReply reply =
          Fetch({.url = Cat("http://", address, "/api/v1/query?query=", metric)});
      return reply.code == 200 && !(sample = JsonAt(reply.body, "data/result/0")).empty();
    });
    return sample;
  };
  const std::string sample = query("orders_open");
  CHECK(JsonAt(sample, "value/1") == "42");
  for (const auto& [label, value] : Strings{{"service", "a\"\n1"},
                                            {"version", "1.2"},
                                            {"pod", "p"},
                                            {"meta_team", "shop"},
                                            {"meta_k8s_zone", "é"}}) {
    CHECK(JsonAt(sample, "metric/" + label) == value);
  }
  CHECK(JsonAt(query("podreg_nodes"), "metric/service") == "a\"\n1");
}

TEST_CASE("the dashboard works in Chromium", "[interop]") {
  const Space shop(SharedCluster(), "shop");
  int hosts = 0;
  const auto add = [&](const std::string& pod, const std::string& version, bool running = true) {
    const std::string name = pod.substr(0, pod.find('-'));
    ++hosts;
    PodSpec spec = Declaring(name, Cat("127.0.1.", 10 + hosts),
                             Cat(R"({"name":")", name, R"(","version":")", version,
                                 R"(","nodes":[{"address":":8080","metadata":{"zone":")",
                                 hosts % 2 == 0 ? "a" : "b", "\"}}]}"));
    spec.running = running;
    shop.AddPod(pod, spec);
  };
  for (const char* pod : {"orders-7d9f", "orders-b41c", "orders-e02a"}) add(pod, "1.4.2");
  for (const char* pod : {"payments-0", "payments-1"}) add(pod, "2.0");
  add("search-5c8e", "0.9");
  add("search-91fd", "0.9", false);
  WithDaemon test;
  test.space.Grant("", "pods", R"(["list","watch"])", "", true);
  test.LaunchReady({"-n", "shop"});
  const std::string chromium(
      absl::StripAsciiWhitespace(MustRun({"sh", "-c", "command -v chromium"})));
  Process page({"node", SourcePath("test/interop/dashboard.js"), test.Url("/"), chromium,
                BuiltProgram("dashboard.png")});

  page.AwaitOutput("need a rolling update");
  add("orders-3f6b", "1.5.0");
  shop.SetReady("orders-e02a", false);
  page.AwaitOutput("need markup");
  shop.AddPod("markup",
              Declaring("evil", "127.0.0.1",
                        R"({"name":"evil","version":"<b>bold</b>","nodes":[{"address":":1",)"
                        R"x("metadata":{"k":"<img src=x onerror=alert(1)>"}}]})x"));
  page.AwaitOutput("need 5000 nodes");
  for (int pod = 0; pod < 10; ++pod) {
    Service big{.name = "big"};
    for (int i = pod * 500; i < (pod + 1) * 500; ++i)
      big.nodes.push_back({Cat("node-", i), Cat("127.0.0.1:", 1 + i)});
    shop.AddPod(Cat("big-", pod));
    Must(shop.Open(Cat("big-", pod))->Register(big));
  }
  page.AwaitOutput("need an outage");
  test.relay.Cut();
  page.AwaitOutput("need a recovery");
  test.relay.Restore();
  const int code = page.Wait();
  INFO(page.err());
  CHECK(code == 0);
}

}  // namespace
}  // namespace podreg::test
