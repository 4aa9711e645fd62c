// What a podregd of several namespaces shows each caller.
#include "test/cluster/programs/daemon/callers.h"

#include "absl/strings/str_replace.h"
#include "registry/programs/daemon/routes.h"
#include "test/cluster/plugins/grpc/ads_client.h"

namespace podreg::test {
namespace {

struct TwoNamespaces : WithCallers {
  TwoNamespaces() {
    space.AddPod("own-pod", Declaring("mine"));
    other.AddPod("hidden-pod", Declaring(secret));
    other.AddPod("hidden-sick", Declaring(secret));
    other.SetReady("hidden-sick", false);
    // Only a survey of all pods finds this one.
    other.AddPod("hidden-unlabelled", {.annotations = Declaring(secret).annotations});
  }

  // Every way to ask a route for the service `name`, with or without its namespace.
  Lines Questions(const std::string& route, const std::string& name) const {
    Lines questions;
    const std::string path = route.size() > 1 && route.ends_with('/') ? route + name : route;
    for (const std::string& where : Lines{"", "&namespace=" + other.name(), "&namespace=*"}) {
      for (const std::string& what : Lines{"", Cat("&service=", name, "&keys=", name), "&version=9",
                                           "&include_not_ready=true"}) {
        for (const char* how : {"", "&protocol=1&dialect=micro.mu"})
          questions.push_back(Cat(path, "?replay=true", where, what, how));
      }
    }
    return questions;
  }

  void Open(const std::string& callers) const {
    AnnotateService(other, secret, {{"podreg/callers", callers}});
  }
  bool SeesSecret(const Source& caller) const {
    return Contains(caller.Ask("/v1/services"), secret);
  }

  // The API server has one of its own.
  int WatchesOnPods() const { return cluster.OpenWatches("pods", "cluster") - idle_watches; }

  const int idle_watches = [&] {
    static const int at_first = cluster.OpenWatches("pods", "cluster");
    return at_first;
  }();
  const std::string secret = "secret-" + other.name();
  const std::string foreign = Cat("greeter(namespace=", other.name(), ")");
};

TEST_CASE_METHOD(TwoNamespaces, "no route shows a pod another namespace, or tells what is in it",
                 "[callers]") {
  const Space admins(cluster);
  const Source& pod = AddCaller(space);
  const Source& admin = AddCaller(admins);
  LaunchReady({"-A", "--admin-namespace", admins.name()});
  REQUIRE(Fetch({.url = Url("/v1/calls"),
                 .method = "POST",
                 .body = internal::EncodeReport(
                     {"r", 1, {{{other.name(), secret, "hidden-version"}, {1}}}}),
                 .headers = {"Content-Type: application/json"}})
              .code == 200);
  const Lines without_entries{"/", "/v1/health", "/v1/follow"};
  for (const std::string& route : daemon::Routes::Paths()) {
    INFO(route);
    bool admin_has_seen = false;
    const Lines of_absent = Questions(route, "absent");
    auto next_absent = of_absent.begin();
    for (const std::string& question : Questions(route, secret)) {
      INFO(question);
      // First, so that an answer which is kept would be at hand.
      const std::string whole = admin.Ask(question);
      admin_has_seen |= whole.starts_with("200") && Contains(whole, secret);
      const std::string answer = pod.Ask(question);
      CHECK_FALSE(Contains(answer, "hidden-"));
      if (Contains(question, secret) && !answer.starts_with("200")) {
        CHECK(absl::StrReplaceAll(answer, {{secret, "absent"}}) == pod.Ask(*next_absent));
      } else {
        CHECK_FALSE(Contains(answer, secret));
      }
      if (answer.starts_with("403") || (answer.starts_with("404") && route != "/v1/follow"))
        CHECK(Contains(answer, "podreg/callers"));
      ++next_absent;
    }
    CHECK(admin_has_seen == (std::ranges::count(without_entries, route) == 0));
  }
  CHECK(pod.Ask(Cat("/v1/services/", secret, "?namespace=", other.name())).starts_with("403"));
  for (const char* path : {"/v1/services", "/v1/services/mine", "/v1/routes",
                           "/v1/watch?replay=true", "/v1/prometheus"})
    CHECK(Contains(pod.Ask(path), "own-pod"));
  CHECK(Contains(pod.Ask("/metrics"), R"(service="mine",version="1"} 1)"));
  CHECK(Contains(Get("/v1/services").body, "hidden-pod"));

  // One service is opened, and not its namespace.
  other.AddPod("still-closed", Declaring("closed"));
  Open(Cat("elsewhere, ", space.name()));
  CHECK(Eventually([&] { return Contains(pod.Ask("/v1/not-live"), "hidden-unlabelled"); }));
  const std::string listed = pod.Ask("/v1/services?namespace=" + other.name());
  CHECK(Contains(listed, "hidden-pod"));
  CHECK_FALSE(Contains(listed, "still-closed"));
}

TEST_CASE_METHOD(TwoNamespaces,
                 "an address that is no pod's gets the probes, and costs the API server nothing",
                 "[callers]") {
  const Source& stranger = sources.emplace_back(*this);
  const Source& on_host = AddCaller(space, {.host_network = true});
  const Source& finished = AddCaller(space);
  cluster.Call("PATCH", space.Path(Cat("pods/caller-", finished.number, "/status")),
               R"({"status":{"phase":"Succeeded"}})");
  const Source& stopped = AddCaller(space);
  cluster.Call(
      "PATCH", space.Path(Cat("pods/caller-", stopped.number, "/status")),
      R"({"status":{"containerStatuses":[{"name":"app","image":"none","imageID":"","ready":false,)"
      R"("restartCount":0,"containerID":"containerd://1","state":{"terminated":{"exitCode":1}}}]}})");
  const Source& own_sidecar = AddCaller(space, {.labels = {{"app", "podregd"}}});
  const ScopedEnv own_name("POD_NAME", Cat("caller-", own_sidecar.number));
  LaunchReady({"-A", "--siblings", "app=podregd"});
  Await("the two watches", [&] { return WatchesOnPods() == 2; });
  const auto lists = [&] {
    return cluster.Metric("apiserver_request_total{", {R"(resource="pods")", R"(verb="LIST")"});
  };
  const double lists_before = lists();

  std::list<Asking> asked;
  std::list<AdsClient> streams;
  for (const Source* source : {&stranger, &on_host, &finished, &stopped, &own_sidecar}) {
    for (const char* probe : {"/healthz", "/readyz"}) CHECK(source->Ask(probe) == "200 ok\n");
    for (const std::string& route : daemon::Routes::Paths())
      asked.emplace_back(*source, route + "?protocol=1&dialect=micro.mu&position=x-99999999");
    asked.emplace_back(*source, "/no/such/route");
    AdsClient& stream = streams.emplace_back(AdsClient::Connect(xds_port, source->number));
    stream.stated_namespace = space.name();
    stream.Want(kAssignmentType, {"mine"});
  }
  Process& stock = OverXds(stranger, "greeter", "", space.name());
  for (const Asking& one : asked)
    CHECK(one.Answer().starts_with(R"(403 {"error":"podregd serves only pods)"));
  for (AdsClient& stream : streams)
    CHECK(stream.Next().starts_with("ended 7: podregd serves only pods"));
  stock.AwaitOutput("podregd serves only pods");
  CHECK(lists() == lists_before);
  CHECK(WatchesOnPods() == 2);
  CHECK(Contains(daemon->err(), "refusing " + on_host.ip));
}

TEST_CASE_METHOD(TwoNamespaces, "podreg/callers opens and closes a service on open streams",
                 "[callers]") {
  const std::string ours = AddServer(space, "server");
  const std::string theirs = AddServer(other, "server");
  const Source& pod = AddCaller(space);
  LaunchReady({"-A"});
  CHECK(ComesToGet(OverXds(pod, "greeter"), {ours}));
  const Asking watch(pod, "/v1/watch?service=greeter");
  watch.Until("retry");
  const auto reader =
      Must(OpenRegistry("kubernetes", {.namespaces = {other.name()}, .daemon = pod.url()}));
  const auto everywhere =
      Must(OpenRegistry("kubernetes", {.namespaces = {kAllNamespaces}, .daemon = pod.url()}));
  const Selector selector = Must(Selector::Create(everywhere, foreign));
  // What a client says of itself grants nothing.
  const std::array callers{&OverXds(pod, foreign), &OverXds(pod, "greeter", "", other.name()),
                           &AsReader(pod, foreign)};
  const auto check_closed = [&] {
    for (Process* client : callers) {
      CHECK(ComesToGet(*client, {kFailed}));
      CHECK(Eventually([&] { return Contains(client->err(), "annotation podreg/callers"); }));
    }
    CHECK(Fails(reader->GetService("greeter"), Code::kPermissionDenied, "podreg/callers"));
    CHECK(Fails(reader->ListServices(), Code::kPermissionDenied, "podreg/callers"));
    CHECK(Fails(reader->Watch({.service = "greeter"}), Code::kPermissionDenied, "podreg/callers"));
    CHECK(Fails(selector.Pick(), Code::kPermissionDenied, "podreg/callers"));
  };
  check_closed();
  CHECK(Fails(reader->GetService("absent"), Code::kPermissionDenied, "podreg/callers"));
  CHECK(Fails(everywhere->GetService(secret), Code::kNotFound, "podreg/callers"));
  CHECK(servers.back().calls == 0);

  for (const std::string& opened : Lines{space.name(), "*"}) {
    AnnotateService(other, "greeter", {{"podreg/callers", opened}});
    for (Process* client : callers) CHECK(ComesToGet(*client, {theirs}));
    CHECK(Must(selector.Pick()).node().address == theirs);
    CHECK(Contains(watch.Until(theirs), R"("action":"create")"));

    // A mistyped name opens nothing.
    AnnotateService(other, "greeter", {{"podreg/callers", space.name() + "x"}});
    check_closed();
    CHECK(Contains(watch.Until(theirs), R"("action":"delete")"));
  }

  // A service that is opened and has no pod is absent, and not refused.
  AnnotateService(other, "absent", {{"podreg/callers", space.name()}});
  CHECK(Eventually([&] { return absl::IsNotFound(reader->GetService("absent").status()); }));
  CHECK(pod.Ask("/v1/services/absent?namespace=" + other.name()).starts_with("404"));
  CHECK(HasMetric("podreg_xds_rejections_total 0"));
}

TEST_CASE_METHOD(TwoNamespaces,
                 "other clients: they wait for their address, and follow podreg/callers",
                 "[interop]") {
  const std::string ours = AddServer(space, "server");
  const std::string theirs = AddServer(other, "server");
  const Source& pod = AddCaller(space, {.running = false, .node = "node"});
  LaunchReady({"-A"});
  std::list<Process> at_home;
  for (const Stack& stack : Stacks(Clients::kOthers, space, pod.xds.port(), pod.http.port())) {
    at_home.emplace_back(stack.With({"greeter", "steady", "10000"}), stack.options);
    clients.emplace_back(stack.With({foreign, "steady", "10000"}), stack.options);
  }
  REQUIRE(HasMetric(Cat("podreg_xds_clients ", 2 * clients.size())));
  space.StartPod(Cat("caller-", pod.number), pod.ip);
  for (const std::string& opened : Lines{"", space.name(), "", "*"}) {
    AnnotateService(other, "greeter", {{"podreg/callers", opened}});
    for (const Process& client : clients)
      CHECK(ComesToGet(client, {opened.empty() ? kFailed : theirs}));
  }
  for (const Process& client : at_home) {
    CHECK(ComesToGet(client, {ours}));
    CHECK(FailedCalls(client) == 0);
  }
  CHECK(HasMetric("podreg_xds_rejections_total 0"));
}

TEST_CASE_METHOD(TwoNamespaces,
                 "a pod that calls before its address is reported waits, and fails no call",
                 "[callers]") {
  const std::string ours = AddServer(space, "server");
  const Source& early = AddCaller(space, {.running = false, .node = "node"});
  LaunchReady({"-A"});
  const Asking asked(early, "/v1/services/mine");
  const std::array callers{&OverXds(early, "greeter"), &AsReader(early, "greeter")};
  REQUIRE(HasMetric("podreg_xds_clients 1"));
  // Its other address comes first.
  space.StartPod(Cat("caller-", early.number), "2001:db8::5", early.ip);
  CHECK(Contains(asked.Answer(), "own-pod"));
  for (Process* client : callers) {
    CHECK(ComesToGet(*client, {ours}));
    CHECK(FailedCalls(*client) == 0);
  }
  CHECK(HasMetric("podreg_refused_callers_total 0"));
}

TEST_CASE_METHOD(TwoNamespaces, "an address belongs to the pod that got it last", "[callers]") {
  const Source& source = AddCaller(other, {.node = "dead"});
  const std::string old_pod = Cat("caller-", source.number);
  // The old one seems the younger.
  other.SetContainer(old_pod, "1", 0);
  LaunchReady({"-A"});
  const Asking watch(source, "/v1/watch?replay=true");
  CHECK(Contains(watch.Answer(), "hidden-pod"));
  AdsClient stream(AdsClient::Connect(xds_port, source.number));
  stream.Want(kAssignmentType, {secret});
  CHECK(stream.Next() == secret + "[127.0.0.1:8080]");

  const auto set_status = [&](const std::string& status) {
    cluster.Call("PATCH", other.Path(Cat("pods/", old_pod, "/status")),
                 Cat(R"({"status":)", status, "}"));
  };
  const std::string fate = GENERATE("finished", "dead, but still listed", "silent");
  INFO(fate);
  if (fate == "finished") set_status(R"({"phase":"Failed"})");
  if (fate == "dead, but still listed") other.DeletePod(old_pod, true);
  if (fate == "silent") {
    set_status(
        R"({"conditions":[{"type":"Ready","status":"False"},{"type":"ContainersReady","status":"True"}]})");
    const Source& marker = AddCaller(space);
    REQUIRE(marker.Ask("/v1/health").starts_with("200"));
    const Asking asked(source, "/v1/services");
    space.AddPod("first", {.ip = source.ip});
    CHECK(Contains(asked.Answer(), "own-pod"));
  }
  space.AddPod("successor", {.ip = source.ip});
  CHECK(Contains(stream.Next(), "is no longer the address"));
  other.AddPod("hidden-later", Declaring(secret));
  CHECK_FALSE(Contains(watch.Until("hidden-later"), "hidden-"));
  other.Annotate(old_pod, "touched", "later");
  CHECK(Eventually([&] { return Contains(source.Ask("/v1/services"), "own-pod"); }));
  CHECK_FALSE(SeesSecret(source));
}

TEST_CASE_METHOD(TwoNamespaces, "in a first list, an address belongs to the pod that started last",
                 "[callers]") {
  const Source& source = AddCaller(space);
  other.AddPod("dead", {.ip = source.ip});
  space.SetContainer(Cat("caller-", source.number), "1", 0);
  other.Annotate("dead", "touched", "later");
  LaunchReady({"-A"});
  CHECK(Contains(source.Ask("/v1/services"), "own-pod"));
  CHECK_FALSE(SeesSecret(source));
}

TEST_CASE_METHOD(TwoNamespaces, "a podregd of named namespaces knows a caller from any other",
                 "[callers]") {
  const Space outside(cluster);
  const Source& pod = AddCaller(outside);
  Open(outside.name());
  LaunchReady({"-n", space.name(), "-n", other.name()});
  CHECK(SeesSecret(pod));
  CHECK_FALSE(Contains(pod.Ask("/v1/services"), "own-pod"));
}

TEST_CASE_METHOD(TwoNamespaces, "a sibling has podregd's labels and its namespace", "[callers]") {
  const Space third(cluster);
  const Strings labels{{"app", "podregd"}, {"tier", "a"}};
  const Source& sibling = AddCaller(space, {.labels = labels});
  const Source& neighbour = AddCaller(space, {.labels = {{"app", "podregd"}}});
  const Source& impostor = AddCaller(third, {.labels = labels});
  LaunchReady({"-A", "--siblings", "app=podregd, tier==a"});
  CHECK(SeesSecret(sibling));
  CHECK_FALSE(SeesSecret(neighbour));
  CHECK_FALSE(SeesSecret(impostor));
  for (const auto& [flag, value] :
       std::multimap<std::string, std::string>{{"--siblings", "app!=x"},
                                               {"--siblings", "app"},
                                               {"--callers", "reprot"},
                                               {"--admin-namespace", "a,b"}}) {
    CHECK(Refused(Run({BuiltProgram("podregd"), flag, value}), 2, flag));
  }
}

TEST_CASE_METHOD(TwoNamespaces, "--callers report serves everyone, and says whom it would refuse",
                 "[callers]") {
  const std::string ours = AddServer(space, "server");
  const std::string theirs = AddServer(other, "server");
  const Source& pod = AddCaller(space);
  const Source& stranger = sources.emplace_back(*this);
  const Source& early = AddCaller(space, {.running = false, .node = "node"});
  LaunchReady({"-A", "--callers", "report"});
  CHECK(HasMetric("podreg_open_to_all 1"));
  CHECK(early.Ask("/v1/services/mine").starts_with("200"));
  const Process& waiting = OverXds(early, "greeter");
  REQUIRE(HasMetric("podreg_xds_clients 1"));
  space.StartPod(Cat("caller-", early.number), early.ip);
  CHECK(ComesToGet(waiting, {ours}));
  CHECK(FailedCalls(waiting) == 0);
  CHECK(HasMetric("podreg_refused_callers_total 0"));

  const std::string would_refuse = Cat("would refuse pod ", space.name(), "/caller-", pod.number,
                                       ": namespace ", space.name(), " may not read \"");
  const bool is_reader = GENERATE(false, true);
  CHECK(ComesToGet(is_reader ? AsReader(pod, foreign) : OverXds(pod, foreign), {theirs}));
  daemon->AwaitOutput(would_refuse + "greeter");
  CHECK(HasMetric("podreg_refused_callers_total 1"));
  if (is_reader) return;
  CHECK(SeesSecret(pod));
  daemon->AwaitOutput(would_refuse + secret);
  CHECK(ComesToGet(OverXds(stranger, foreign), {theirs}));
  CHECK(SeesSecret(stranger));
  daemon->AwaitOutput("would refuse " + stranger.ip);
  CHECK_FALSE(Contains(daemon->err(), "would refuse " + early.ip));
}

TEST_CASE_METHOD(TwoNamespaces, "--callers any serves every address, and lifts its limits",
                 "[callers]") {
  const Source& proxy = AddCaller(space);
  LaunchReady({"-A", "--callers", "any"});
  CHECK(SeesSecret(proxy));
  CHECK(SeesSecret(sources.emplace_back(*this)));
  CHECK(Eventually([&] { return WatchesOnPods() == 1; }));
  std::list<Asking> streams;
  while (streams.size() <= daemon::HttpLimits().per_address)
    REQUIRE(Contains(streams.emplace_back(proxy, "/v1/watch").Until("\r\n"), " 200 "));
}

TEST_CASE_METHOD(WithDaemon, "with rights in its namespaces alone, podregd knows the callers there",
                 "[callers]") {
  const Space served(cluster);
  const Space admins(cluster);
  const Space unreadable(cluster);
  const std::string user = Cat("system:serviceaccount:", space.name(), ":app");
  admins.Grant("", "pods", R"(["list","watch"])", user);
  served.AddPod("hidden-pod", Declaring("s"));
  const Source pod(*this);
  const Source admin(*this);
  space.AddPod("caller", {.ip = pod.ip});
  admins.AddPod("caller", {.ip = admin.ip});
  Launch({"-n", space.name(), "-n", served.name(), "--admin-namespace", admins.name(),
          "--admin-namespace", unreadable.name()});
  // It serves nobody until it can tell its callers apart.
  CHECK(Eventually([&] {
    return Contains(pod.Ask("/v1/health"),
                    R"(needs \"list\" on pods in namespace )" + served.name());
  }));
  served.Grant("", "pods", R"(["list","watch"])", user);
  Await("podregd", [&] { return Get("/readyz").code == 200; });
  CHECK(pod.Ask("/v1/services") == "200 []\n");
  CHECK(Contains(admin.Ask("/v1/services"), "hidden-pod"));
  CHECK(Contains(daemon->err(), "callers are not known there"));

  // Its machine dies, and its address passes to a pod that podregd cannot see.
  cluster.Call("PATCH", admins.Path("pods/caller/status"),
               R"({"status":{"conditions":[{"type":"Ready","status":"False"},)"
               R"({"type":"ContainersReady","status":"True"}]}})");
  unreadable.AddPod("successor", {.ip = admin.ip});
  CHECK(Eventually([&] {
    return Contains(admin.Ask("/v1/services"), "it may not list the pods of every namespace");
  }));
}

TEST_CASE_METHOD(TwoNamespaces, "on loopback, podregd is not read under another site's name",
                 "[callers]") {
  const Argv scope = GENERATE(Argv{}, Argv{"-A"}, Argv{"-A", "--callers", "any"});
  Argv flags{"--host-name", "podregd.shop"};
  flags.insert(flags.end(), scope.begin(), scope.end());
  LaunchReady(flags);
  const auto code = [&](const std::string& path, const std::string& host) {
    return Fetch({.url = Url(path), .headers = {"Host: " + host}}).code;
  };
  for (const std::string& route : daemon::Routes::Paths())
    CHECK(code(route, "evil.example:18080") == 403);
  for (const char* host :
       {"evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "notlocalhost"})
    CHECK(code("/v1/services", host) == 403);
  for (const char* host : {"localhost", "LOCALHOST.:8080", "a.localhost", "127.0.0.1:1", "[::1]",
                           "[::1]:80", "Podregd.shop:18080"})
    CHECK(code("/v1/services", host) == 200);
  CHECK(code("/readyz", "evil.example") == 200);
}

}  // namespace
}  // namespace podreg::test
