#include <workflow/UpstreamManager.h>

#include "test/cluster/plugins/workflow/workflow_fixture.h"
#include "test/cluster/policies.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"

namespace podreg::test {
namespace {

TEST_CASE_METHOD(WithWorkflow, "a host reaches the live nodes of its target") {
  const LogCapture log;
  const WorkflowPolicy all = Add("greeter");
  const WorkflowPolicy filtered = Add("greeter(version=2)");
  const WorkflowPolicy named = Add("greeter@1", {.host = "Stable"});
  CHECK(GetMany(3, "http://greeter/") == Answers{{"no node", 3}});
  CHECK(log.Count("has no live node") == 1);
  Serve("a");
  CHECK(RunExample("workflow_client") == "a\n");
  Serve("b", "2");
  CHECK(Eventually([] { return GetMany(4, "http://greeter:1/") == Answers{{"a", 2}, {"b", 2}}; }));
  CHECK(Eventually([] { return GetMany(4, "http://greeter(version=2)/") == Answers{{"b", 4}}; }));
  CHECK(Eventually([] { return GetMany(4, "http://sTABLE/") == Answers{{"a", 4}}; }));
  space.SetReady("b", false);
  CHECK(Eventually([] { return GetMany(4, "http://greeter/") == Answers{{"a", 4}}; }));
  CHECK(Eventually([] { return Get("http://greeter(version=2)/") == "no node"; }));
}

TEST_CASE_METHOD(WithWorkflow, "tasks follow the service's abort and its split") {
  Serve("a");
  Serve("b", "2");
  AnnotateService(space, "greeter", {{"podreg/aborted", "2"}});
  const WorkflowPolicy all = Add("greeter");
  CHECK(GetMany(8, "http://greeter/") == Answers{{"a", 8}});
  AnnotateService(space, "greeter", {{"podreg/aborted", ""}, {"podreg/split", "2=100"}});
  CHECK(Eventually([] { return GetMany(8, "http://greeter/") == Answers{{"b", 8}}; }));
}

TEST_CASE_METHOD(WithWorkflow,
                 "a policy reads through podregd, with no credentials, and its calls are counted",
                 "[remote]") {
  WithDaemon podregd;
  podregd.LaunchReady();
  registry = Must(OpenRegistry("kubernetes", {.daemon = podregd.Url("")}));
  const WorkflowPolicy policy = Add("greeter");
  CHECK(Get("http://greeter/") == "no node");
  const Replica a("a", "127.0.0.1", /*with_srpc=*/false);
  podregd.space.AddPod("a");
  Must(podregd.space.Open("a")->Register(
      {.name = "greeter", .nodes = {{.address = Cat(":", a.port)}}}));
  CHECK(Eventually([] { return Get("http://greeter/") == "a"; }));
  CHECK(MustRun({BuiltProgram("workflow_client")}, {.env = {{"PODREG_DAEMON", podregd.Url("")}}}) ==
        "a\n");
  for (const char* path : {"/error", "/error", "/"}) Get(Cat("http://greeter", path));
  const std::string series = Cat(R"(podreg_calls_total{namespace=")", podregd.space.name(),
                                 R"(",service="greeter",version="",outcome=)");
  CHECK(podregd.HasMetric(series + R"("failed"} 2)"));
  CHECK(podregd.HasMetric(Cat(series, R"("ok"} )", a.calls - 2)));
  podregd.space.SetReady("a", false);
  CHECK(Eventually([] { return Get("http://greeter/") == "no node"; }));
}

TEST_CASE_METHOD(WithWorkflow, "a policy that could not work is refused") {
  registry = Must(OpenRegistry("memory"));
  const auto refused = [&](const char* target, const WorkflowPolicyOptions& options,
                           const char* part) {
    return Fails(WorkflowPolicy::Add(registry, target, options), Code::kInvalidArgument, part);
  };
  for (const char* host : {"", "greeter@2", "a/b", "a:80", "a b", "greeter(path=/)"}) {
    CHECK(refused(host, {}, "cannot be a URL's host"));
  }
  CHECK(refused("greeter(version)", {}, "malformed"));
  CHECK(refused("greeter", {.sync_timeout = -1ms}, "sync_timeout"));
  CHECK(refused("greeter@2", {.host = "h", .selector = {.version = "1"}}, "cannot be both"));
  CHECK(refused("greeter(k=a)", {.selector = {.metadata = {{"k", "b"}}}}, "cannot be both"));
  CHECK(Fails(WorkflowPolicy::Add(nullptr, "greeter"), Code::kInvalidArgument));

  WorkflowPolicy policy = Add("greeter");
  CHECK(Fails(WorkflowPolicy::Add(registry, "GREETER"), Code::kAlreadyExists));
  policy = Add("other");
  CHECK(WorkflowPolicy::Add(registry, "GREETER").ok());
  REQUIRE(UpstreamManager::upstream_create_weighted_random("taken", false) == 0);
  CHECK(Fails(WorkflowPolicy::Add(registry, "taken"), Code::kAlreadyExists));
  CHECK(UpstreamManager::upstream_delete("taken") == 0);
}

TEST_CASE_METHOD(WithWorkflow, "a key keeps its node, and a retry leaves out those it has tried") {
  for (const char* pod : {"a", "b", "c"}) Serve(pod);
  const SelectorOptions hashing{.strategy = Strategy::kConsistentHash, .failures_to_eject = 1000};
  const WorkflowPolicy policy = Add("greeter", {.selector = hashing});
  const Selector selector = Must(Selector::Create(space.Open(), "greeter", hashing));
  for (int i = 0; i < 20; ++i) {
    const std::string key = Cat("/page?user=", i);
    CHECK(Get("http://greeter" + key) == Must(selector.Pick(key)).node().id);
    CHECK(Get(Cat("http://greeter/page#", i)) == Must(selector.Pick(Cat(i))).node().id);
  }
  const std::string url = "http://greeter/#key";
  replicas.at(Get(url)).Stop();
  CHECK(Get(url) == "failed");
  replicas.at(Get(url, 1)).Stop();
  CHECK(Get(url, 1) == "failed");
  replicas.at(Get(url, 2)).Stop();
  CHECK(Get(url, 5) == "failed");
}

TEST_CASE_METHOD(WithWorkflow, "a node is ejected for what it does not answer, and only for that") {
  Replica& a = Serve("a");
  Serve("b", "2");
  EndpointParams one_connection = ENDPOINT_PARAMS_DEFAULT;
  one_connection.max_connections = 1;
  one_connection.response_timeout = -1;
  const WorkflowPolicy policy =
      Add("greeter", {.selector = {.strategy = Strategy::kConsistentHash, .failures_to_eject = 2},
                      .endpoint_params = &one_connection});
  std::string key = "#k";
  while (Get("http://greeter/" + key) != "a" && key.size() < 100) key += "k";
  const std::string url = "http://greeter/" + key;
  CHECK(GetMany(4, "http://greeter/error" + key) == Answers{{"a", 4}});

  const int before = a.calls;
  Answer held = Start("http://greeter/held" + key);
  Await("the held call", [&] { return a.calls > before; });
  CHECK(GetMany(4, url) == Answers{{"failed", 4}});
  a.Release();
  CHECK(held.get() == "a");

  // An answer, even a redirect, starts the count again.
  for (const char* path : {"", "moved", ""}) {
    const int received = a.calls;
    std::promise<int> error;
    WFHttpTask* task = WFTaskFactory::create_http_task(
        "http://greeter/held" + key, 0, 0,
        [&](WFHttpTask* ended) { error.set_value(ended->get_error()); });
    task->set_watch_timeout(20);
    task->start();
    CHECK(error.get_future().get() == ETIMEDOUT);
    Await("the held call", [&] { return a.calls > received; });
    CHECK(Get(Cat("http://greeter/", path, key)) == "a");
  }
  a.Stop();
  CHECK(GetMany(6, url) == Answers{{"failed", 2}, {"b", 4}});
}

TEST_CASE_METHOD(WithWorkflow, "a call counts as in flight until it ends") {
  Serve("a");
  Serve("b");
  const WorkflowPolicy policy =
      Add("greeter", {.selector = {.strategy = Strategy::kLeastInFlight}});
  Answer held = Start("http://greeter/held");
  Await("the held call", [&] { return replicas.at("a").calls + replicas.at("b").calls == 1; });
  const std::string busy = replicas.at("a").calls == 1 ? "a" : "b";
  CHECK(GetMany(20, "http://greeter/moved") == Answers{{busy == "a" ? "b" : "a", 20}});
  replicas.at(busy).Release();
  CHECK(held.get() == busy);
  CHECK(GetMany(60, "http://greeter/").size() == 2);
}

TEST_CASE_METHOD(WithWorkflow, "any kind of host is dialed, and a redirect stays on its node") {
  Serve("four");
  Serve("six", "1", "[::1]");
  Serve("named", "1", "node.test");
  Serve("unknown", "1", "unknown.test");
  const WorkflowPolicy policy = Add("greeter", {.selector = {.failures_to_eject = 1}});
  CHECK(GetMany(4, "http://greeter/") ==
        Answers{{"four", 1}, {"six", 1}, {"named", 1}, {"unknown host", 1}});
  CHECK(GetMany(6, "http://greeter/moved") == Answers{{"four", 2}, {"six", 2}, {"named", 2}});
  for (const char* pod : {"four", "six", "named"}) CHECK(replicas.at(pod).calls == 5);
}

TEST_CASE_METHOD(WithWorkflow, "after any redirects within a service, the Host is still its name") {
  Serve("a", "1", GENERATE("127.0.0.1", "[::1]", "node.test"));
  const WorkflowPolicy policy = Add("greeter");
  for (const char* host : {"greeter", "greeter:8080"}) {
    for (const char* redirects : {"", "r", "a", "rr", "arar"}) {
      INFO(redirects);
      CHECK(Get(Cat("http://", host, "/host", redirects)) == Cat("a as ", host));
    }
  }
  std::promise<void> done;
  int prepared = 0;
  WFHttpTask* task = WFTaskFactory::create_http_task("http://greeter/hostr", 1, 0,
                                                     [&](WFHttpTask*) { done.set_value(); });
  task->set_prepare([&](WFHttpTask*) { ++prepared; });
  task->start();
  done.get_future().get();
  CHECK(prepared == 2);
}

TEST_CASE_METHOD(WithWorkflow, "a task that must keep its connection is refused") {
  const LogCapture log;
  Serve("a");
  const WorkflowPolicy policy = Add("greeter");
  std::promise<int> error;
  WFMySQLTask* task = WFTaskFactory::create_mysql_task(
      "mysql://greeter/?transaction=1", 0,
      [&](WFMySQLTask* ended) { error.set_value(ended->get_error()); });
  task->get_req()->set_query("BEGIN");
  task->start();
  CHECK(error.get_future().get() == WFT_ERR_UPSTREAM_UNAVAILABLE);
  CHECK(log.Count("must keep one connection") == 1);
}

TEST_CASE_METHOD(WithWorkflow, "an address that is no host and port costs no call") {
  const LogCapture log;
  const TempDir dir;
  space.AddPod("odd", Declaring("greeter", "127.0.0.1",
                                Cat(R"({"name":"greeter","nodes":[{"id":"1","address":"no-port"},)",
                                    R"({"id":"2","address":")", dir / "socket", R"(:1"}]})")));
  const WorkflowPolicy policy = Add("greeter", {.selector = {.failures_to_eject = 1000}});
  CHECK(Get("http://greeter/") == "no node");
  CHECK(log.Count("is not a host and a port") == 2);
  Replica& a = Serve("a");
  CHECK(Eventually([] { return Get("http://greeter/") == "a"; }));
  CHECK(GetMany(6, "http://greeter/") == Answers{{"a", 6}});
  a.Stop();
  CHECK(Get("http://greeter/", 2) == "failed");
}

TEST_CASE_METHOD(WithWorkflow,
                 "tasks wait for the first sync on no thread, and outlast an outage") {
  const LogCapture log;
  const std::string direct = Cat("http://127.0.0.1:", Serve("a").port, "/");
  Relay relay(cluster.port());
  relay.Cut();
  OpenThrough(relay.url());
  const WorkflowPolicy policy = Add("greeter");
  const WorkflowPolicy hasty =
      Must(WorkflowPolicy::Add(registry, "greeter", {.host = "hasty", .sync_timeout = 20ms}));
  std::vector<Answer> waiting(100);
  std::promise<void> started;
  WFTaskFactory::create_timer_task(0, 0, [&](WFTimerTask* /*timer*/) {
    for (Answer& answer : waiting) answer = Start("http://greeter/");
    started.set_value();
  })->start();
  started.get_future().wait();
  CHECK(Get(direct) == "a");
  CHECK(Eventually([&] {
    return Get("http://hasty/") == "no node" && log.Count("the first sync is not done: ") > 0;
  }));
  CHECK(waiting[0].wait_for(0s) == std::future_status::timeout);
  relay.Restore();
  for (Answer& answer : waiting) CHECK(answer.get() == "a");

  relay.Cut();
  Await("a stale view", [&] { return registry->Health().state == HealthReport::State::kStale; });
  CHECK(GetMany(5, "http://greeter/") == Answers{{"a", 5}});
  // An ejection makes the selector look the service up again.
  replicas.at("a").Stop();
  CHECK(GetMany(10, "http://greeter/") == Answers{{"failed", 10}});
}

TEST_CASE_METHOD(WithWorkflow, "an API server that never answers holds no thread") {
  const ScriptedServer silent([](const Exchange& exchange) { exchange.Hang(); });
  const auto hung = Must(OpenRegistry("kubernetes", {.connection = {.server = silent.url()}}));
  const WorkflowPolicy policy = Must(WorkflowPolicy::Add(hung, "greeter", {.sync_timeout = 0s}));
  Await("the list", [&] { return !silent.requests().empty(); });
  CHECK(GetMany(100, "http://greeter/") == Answers{{"no node", 100}});
  CHECK(hung->Stats().errors == 0);
}

TEST_CASE_METHOD(WithWorkflow, "tasks outlive their policy, and then its registry ends") {
  Serve("a").Stop();
  Serve("b").Stop();
  const Replica& c = Serve("c");
  Relay relay(cluster.port());
  relay.Cut();
  OpenThrough(relay.url());
  WorkflowPolicy policy = Add("greeter");
  const std::weak_ptr<Registry> weak = std::exchange(registry, nullptr);
  std::vector<Answer> held(6);
  for (Answer& answer : held) answer = Start("http://greeter/held", 2);
  // Workflow deletes the tasks of a cancelled series, and calls nothing.
  SeriesWork* cancelled = Workflow::create_series_work(
      WFTaskFactory::create_http_task("http://greeter/", 0, 0, nullptr), nullptr);
  cancelled->start();
  cancelled->cancel();
  policy = {};
  CHECK(Get("http://greeter/") == "unknown host");
  relay.Restore();
  Await("the held calls", [&] { return c.calls == 6; });
  CHECK_FALSE(weak.expired());
  c.Release();
  for (Answer& answer : held) CHECK(answer.get() == "c");
  CHECK(Eventually([&] { return weak.expired(); }));
}

TEST_CASE_METHOD(WithWorkflow, "a task that is cancelled before its retry keeps nothing alive") {
  std::atomic<bool> hang_up = false;
  const ScriptedServer node([&](const Exchange&) { Eventually([&] { return hang_up.load(); }); });
  registry = Must(OpenRegistry("memory"));
  Must(registry->Register({.name = "greeter", .nodes = {{.address = node.url().substr(7)}}}));
  WorkflowPolicy policy = Add("greeter");
  const std::weak_ptr<Registry> weak = std::exchange(registry, nullptr);
  SeriesWork* series = Workflow::create_series_work(
      WFTaskFactory::create_http_task("http://greeter/", 0, 1, nullptr), nullptr);
  series->start();
  Await("the request", [&] { return !node.requests().empty(); });
  series->cancel();
  policy = {};
  hang_up = true;
  CHECK(Eventually([&] { return weak.expired(); }));
  CHECK(node.requests().size() == 1);
}

TEST_CASE_METHOD(WithWorkflow, "a policy may come and go while tasks start") {
  Serve("a");
  registry = space.Open();
  Recorder<std::string> answers;
  const std::jthread caller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) answers.Add(Get("http://greeter/"));
  });
  for (int i = 0; i < 30; ++i) {
    const int before = replicas.at("a").calls;
    const WorkflowPolicy policy = Add("greeter");
    Await("a call", [&] { return replicas.at("a").calls > before + 1; });
  }
  CHECK(std::ranges::count(answers.all(), "failed") == 0);
}

}  // namespace
}  // namespace podreg::test
