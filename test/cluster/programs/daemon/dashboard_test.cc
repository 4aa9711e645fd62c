// The dashboard in Chromium. Each case sets up a scene of test/interop/dashboard*.js, which has the
// checks.
#include <thread>

#include "absl/strings/ascii.h"
#include "test/cluster/policies.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"

namespace podreg::test {
namespace {

void Add(const Space& space, const std::string& pod, const Service& service) {
  space.AddPod(pod);
  Must(space.Open(pod)->Register(service));
}

struct WithPage : WithDaemon {
  std::optional<Process> browser;

  void Play(const std::string& scene, const Argv& options = {}) {
    LaunchReady(options);
    const std::string chromium(
        absl::StripAsciiWhitespace(MustRun({"sh", "-c", "command -v chromium"})));
    Argv argv{"node", SourcePath("test/interop/browser.js"), scene, Url("/"), chromium, Pictures()};
    std::ranges::copy(Podreg(options), std::back_inserter(argv));
    browser.emplace(argv);
  }

  void WhenItNeeds(const std::string& what) { browser->AwaitOutput("need " + what); }

  bool Passes() {
    const int code = browser->Wait();
    UNSCOPED_INFO(browser->err());
    return code == 0;
  }

  static std::string Pictures() {
    const std::string program = BuiltProgram("framework_tests");
    return program.substr(0, program.rfind('/'));
  }
};

TEST_CASE_METHOD(WithPage, "the dashboard loses no selection, click or focus to a change",
                 "[interop]") {
  Add(space, "kept",
      {.name = "steady",
       .nodes = {{.address = ":7000", .metadata = {{"long", std::string(600, 'x')}}}}});
  space.AddPod("deleted", Declaring("steady"));
  for (const char* pod : {"busy-0", "busy-1"}) space.AddPod(pod, Declaring("busy"));
  space.SetReady("busy-1", false);
  Play("churn");
  WhenItNeeds("a deleted pod");
  space.DeletePod("deleted");
  WhenItNeeds("churn");
  // Six changes a second, for at most three minutes.
  for (int change = 0; change < 1080 && browser->Running(); ++change) {
    space.SetReady("busy-1", change % 2 == 0);
    std::this_thread::sleep_for(166ms);
  }
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "explain, /v1/not-live and the dashboard give the same pods and reasons",
                 "[interop]") {
  const auto add = [&](const std::string& pod, const std::function<void(PodSpec&)>& spoil) {
    PodSpec spec = Declaring("orders");
    spoil(spec);
    space.AddPod(pod, spec);
  };
  for (const char* pod : {"live", "unready"}) space.AddPod(pod, Declaring("orders"));
  space.SetReady("unready", false);
  add("pending", [](PodSpec& spec) { spec.running = false; });
  add("unlabelled", [](PodSpec& spec) { spec.labels.clear(); });
  add("half-labelled", [](PodSpec& spec) { spec.labels.erase("micro.mu/selector-orders"); });
  add("cordoned", [](PodSpec& spec) { spec.annotations["podreg/cordon"] = "leaks memory"; });
  for (const auto& [pod, dialect] :
       {std::pair("dialect", Dialect::kGoMicro), std::pair("kratos", Dialect::kKratos)}) {
    // Kratos needs the port declared.
    cluster.Call("POST", space.Path("pods"),
                 Cat(R"({"metadata":{"name":")", pod, R"("},"spec":{"containers":[)",
                     R"({"name":"app","image":"none","ports":[{"containerPort":8080}]}]}})"));
    space.StartPod(pod, "127.0.0.1");
    RegistryOptions options = space.Options(pod);
    options.dialects = {dialect};
    Must(Must(OpenRegistry("kubernetes", options))
             ->Register({.name = "orders", .version = "1", .nodes = {{.address = ":8080"}}}));
  }
  Add(space, "pay", {.name = "shop/pay", .nodes = {{.address = ":8080"}}});
  space.AddPod("corrupt", Declaring("shop_pay", "127.0.0.1", "{"));
  Play("notLive", {"--dialect", "micro.mu"});
  WhenItNeeds("other faults");
  space.DeletePod("dialect");
  space.SetReady("unready", true);
  add("late", [](PodSpec& spec) { spec.labels.clear(); });
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard shows and finds all that an entry holds", "[interop]") {
  for (int minor = 0; minor < 25; ++minor) {
    Add(space, Cat("many-", minor),
        {.name = "many",
         .version = Cat("1.", minor),
         .nodes = {{.address = Cat(":", 100 + minor)}}});
  }
  space.AddPod("p");
  const auto registry = space.Open("p");
  for (int i = 1; i <= 10; ++i) {
    Must(
        registry->Register({.name = Cat("plain-", i), .nodes = {{.address = Cat(":", 9000 + i)}}}));
  }
  const std::string long_value = std::string(1500, 'x') + "needle" + std::string(1500, 'y');
  Service rich{.name = "rich",
               .metadata = {{"team", "shop"}, {"tier", "gold"}},
               .nodes = {{.address = ":1",
                          .metadata = {{"long", long_value}, {"tier", "silver"}, {"z", "last"}}}}};
  for (int i = 0; i < 10; ++i) {
    rich.endpoints.push_back({.name = Cat("Orders.Call", i),
                              .request = Value{"Request", "Request", {{"sku", "string"}}},
                              .response = Value{.type = "Reply"},
                              .metadata = {{"stream", "false"}}});
  }
  Must(registry->Register(rich));
  space.AddPod("odd",
               Declaring("odd", "127.0.0.1",
                         R"({"name":"odd","version":"<b>bold</b>",)"
                         R"x("metadata":{"k":"<img src=x onerror=alert(1)>"},)x"
                         R"("nodes":[{"address":":1","metadata":{"a":"\u2069\u202eabc",)"
                         R"("b":"\u05e9\u05dc\u05d5\u05dd","\u05d0":"1","\u05d1":"\u05d2"}}]})"));
  Play("content");
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard's shares are those of podreg route, in each namespace",
                 "[interop]") {
  const auto canary = [](const char* share, const char* address) {
    return Service{.name = "orders",
                   .version = "2",
                   .metadata = {{"podreg.share", share}},
                   .nodes = {{"canary", address}}};
  };
  const Space other(cluster, "another");
  Add(other, "canary", canary("50", "127.0.0.2:2"));
  Add(space, "canary", canary("10", "127.0.0.1:2"));
  Add(space, "heavy",
      {.name = "orders",
       .version = "1",
       .nodes = {{.address = ":10", .metadata = {{"weight", "5"}}}}});
  Add(space, "light",
      {.name = "orders",
       .version = "1",
       .nodes = {{.address = ":11"},
                 {.address = ":12"},
                 {.address = ":13", .metadata = {{"weight", "0"}}},
                 {.address = "localhost:14"}}});
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  space.Grant("", "services", R"(["list","watch"])", "", true);
  Play("traffic", {"-n", space.name(), "-n", other.name()});
  WhenItNeeds("a policy");
  AnnotateService(space, "orders", {{"podreg/split", "2=25"}, {"podreg/warmup", "soon"}});
  WhenItNeeds("a cordoned canary");
  MustRun(Podreg({"cordon", "--pod", "canary", "--reason", "slow"}));
  WhenItNeeds("another cordon");
  MustRun(Podreg({"cordon", "--pod", "heavy", "--reason", "hot"}));
  WhenItNeeds("a silent kubelet");
  cluster.Call("PATCH", other.Path("pods/canary/status"),
               R"({"status":{"conditions":[{"type":"Ready","status":"False"},)"
               R"({"type":"ContainersReady","status":"True"}]}})");
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard is readable on a phone and on a desk", "[interop]") {
  const Space shop(cluster, "shop");
  int hosts = 0;
  const auto add = [&](const std::string& pod, Service service) {
    ++hosts;
    service.nodes = {
        {.address = Cat("127.0.1.", 10 + hosts, ":50051"), .metadata = {{"port", "grpc"}}}};
    shop.AddPod(pod, {.labels = {{"topology.kubernetes.io/zone",
                                  hosts % 2 == 0 ? "eu-west-1a" : "eu-west-1b"}}});
    Must(shop.Open(pod)->Register(service));
  };
  for (const char* pod : {"orders-7d9f", "orders-b41c", "orders-c7e1", "orders-e02a"}) {
    add(pod, {.name = "orders", .version = "1.4.2"});
  }
  for (const char* pod : {"payments-0", "payments-1", "payments-2"}) {
    add(pod, {.name = "payments",
              .version = "2.0",
              .metadata = {{"podreg.retries", "2"}, {"team", "billing"}},
              .endpoints = {{.name = "Payments.Charge",
                             .request = Value{.type = "Order", .values = {{"cents", "int64"}}},
                             .response = Value{.type = "Receipt"}}}});
  }
  shop.SetReady("payments-2", false);
  for (const char* plural : {"pods", "services"})
    space.Grant("", plural, R"(["list","watch"])", "", true);
  Play("layout", {"-n", "shop"});
  WhenItNeeds("a canary");
  AnnotateService(shop, "orders", {{"podreg/split", "1.5.0=10"}});
  add("orders-3f6b", {.name = "orders", .version = "1.5.0"});
  shop.Annotate("orders-e02a", "podreg/cordon", "leaks memory");
  WhenItNeeds("long names");
  for (int pod = 0; pod < 3; ++pod) {
    Service service{.name = "checkout-recommendations", .version = "2026.12.1-rc.1+5f0c9a7e"};
    for (int i = 0; i < 10; ++i) {
      service.nodes.push_back(
          {.address = i == 0 ? Cat("[2001:db8:85a3:8d3:1319:8a2e:370:", pod, "]:50050")
                             : Cat("127.100.100.10", pod, ":", 50050 + i),
           .metadata = {
               {"broker", "http"}, {"protocol", "grpc"}, {"commit", std::string(40, 'f')}}});
    }
    Add(shop, Cat("checkout-recommendations-7d9f6c5b84-x2k9", pod), service);
  }
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard's feed marks the time that it missed", "[interop]") {
  Play("gaps");
  WhenItNeeds("a first pod");
  space.AddPod("first", Declaring("first"));
  WhenItNeeds("no podregd");
  daemon.reset();
  WhenItNeeds("podregd again");
  space.AddPod("missed", Declaring("missed"));
  LaunchReady();
  WhenItNeeds("a last pod");
  space.AddPod("last", Declaring("last"));
  WhenItNeeds("an outage");
  relay.Cut();
  WhenItNeeds("a recovery");
  relay.Restore();
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard draws few of 5,000 nodes, and finds any", "[interop]") {
  for (int pod = 0; pod < 10; ++pod) {
    Service big{.name = "big"};
    for (int i = pod * 500; i < (pod + 1) * 500; ++i)
      big.nodes.push_back({Cat("node-", i), Cat("127.0.0.1:", 1 + i)});
    Add(space, Cat("big-", pod), big);
  }
  Play("large");
  CHECK(Passes());
}

TEST_CASE_METHOD(
    WithPage, "the dashboard's search is light, counts what it hides, and ranks an exact IP first",
    "[interop]") {
  space.AddPod("p");
  for (int number = 0; number < 50; ++number) {
    Service service{.name = Cat("service-", number), .version = "1"};
    // The last node of the last service is 127.1.1.1, which the others' addresses start with.
    for (int node = 0; node < 40; ++node) {
      service.nodes.push_back(
          {Cat("node-", node), number == 49 && node == 39
                                   ? "127.1.1.1:80"
                                   : Cat("127.1.1.1", node, ":", 100 + number)});
    }
    Must(space.Open("p")->Register(service));
  }
  space.AddPod("sick", Declaring("service-3", "127.9.9.9"));
  space.SetReady("sick", false);
  Play("searching");
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage,
                 "eight tabs of the dashboard all follow, and hidden ones hold no connection",
                 "[interop]") {
  Play("tabs");
  for (const char* name : {"first", "second", "third"}) {
    WhenItNeeds(name);
    space.AddPod(name, Declaring(name));
  }
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard follows at once after one slow answer", "[interop]") {
  Play("slowAnswer");
  WhenItNeeds("a pod");
  space.AddPod("late", Declaring("late"));
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage,
                 "the dashboard keeps its choices in the URL, and a namespace's feed is its own",
                 "[interop]") {
  const Space other(cluster);
  const auto twin = [](const char* address, const char* weight) {
    return Service{.name = "orders",
                   .nodes = {{"same-id", address}, {"heavy", ":9", {{"weight", weight}}}}};
  };
  Add(space, "p", twin(":1", "7000"));
  Add(other, "p", twin(":2", "1"));
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  Play("choices", {"-n", space.name(), "-n", other.name()});
  for (const Space* where : {&std::as_const(space), &other}) {
    WhenItNeeds("a change in " + where->name());
    Must(where->Open("p")->Register(
        twin(where == &other ? ":22" : ":11", where == &other ? "1" : "7000")));
  }
  CHECK(Passes());
}

TEST_CASE_METHOD(WithPage, "the dashboard shows the policy, and each version's calls and failures",
                 "[interop]") {
  for (const char* version : {"1", "2"})
    Add(space, Cat("pod-", version),
        {.name = "orders", .version = version, .nodes = {{.address = Cat(":", version)}}});
  AnnotateService(space, "orders", {{"podreg/split", "2=25"}, {"podreg/retries", "1"}});
  Play("calls");
  CHECK(Passes());
}

}  // namespace
}  // namespace podreg::test
