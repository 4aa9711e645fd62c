// The Kratos dialect. test/data/wire-kratos.json has what Kratos itself wrote and read.
#include <set>

#include "client/base/json.h"
#include "podreg/registry/memory.h"
#include "podreg/registry/selector.h"
#include "test/cluster/fixture.h"

namespace podreg::test {
namespace {

using internal::Member;
using State = AnnouncementReport::State;

constexpr const char* kTwoPorts =
    R"([{"name":"app","image":"none","ports":[{"containerPort":9000},{"containerPort":8000,"name":"http-web"}]}])";

const Service kOrders{.name = "orders",
                      .version = "v1",
                      .nodes = {{.address = ":9000", .metadata = {{"protocol", "grpc"}}}}};

Strings StringsOf(const internal::Json& object) {
  Strings strings;
  for (const auto& pair : internal::Members(object))
    strings.emplace(internal::Text(pair.name), internal::Text(pair.value));
  return strings;
}

std::string WireData() { return ReadFile(SourcePath("test/data/wire-kratos.json")); }

// The labels and annotations of one of its cases.
std::string WireMetadata(const std::string& name) {
  return JsonAt(WireData(), "cases/" + name + "/metadata");
}

struct Kratos : InCluster {
  void AddPod(const std::string& pod, const std::string& ip = "127.0.0.1",
              const std::string& containers = kTwoPorts) const {
    cluster.Call(
        "POST", space.Path("pods"),
        Cat(R"({"metadata":{"name":")", pod, R"("},"spec":{"containers":)", containers, "}}"));
    if (!ip.empty()) space.StartPod(pod, ip);
  }

  void Patch(const std::string& pod, const std::string& metadata) const {
    cluster.Call("PATCH", space.Path("pods/" + pod), Cat(R"({"metadata":)", metadata, "}"));
  }

  std::shared_ptr<Registry> Open(const std::string& pod = "",
                                 std::vector<Dialect> dialects = {Dialect::kKratos}) const {
    RegistryOptions options = space.Options(pod);
    options.dialects = std::move(dialects);
    return Must(OpenRegistry("kubernetes", options));
  }

  std::string Stored(const std::string& pod) const {
    const std::string json = cluster.Call("GET", space.Path("pods/" + pod));
    return JsonAt(json, "metadata/labels") + JsonAt(json, "metadata/annotations");
  }

  std::string Node(int port, const std::string& ip = "127.0.0.1") const {
    return Cat("p.", space.name(), ":", port, "=", ip, ":", port);
  }

  std::string Both(const std::string& head) const {
    return Cat(head, " ", Node(8000), " ", Node(9000));
  }
};

TEST_CASE_METHOD(Kratos, "pods are read as Kratos read them, in both encodings", "[kratos]") {
  const std::string data = WireData();
  internal::JsonParser parser;
  const auto cases = internal::Members(Member(*Must(parser.Parse(data)), "cases"));
  REQUIRE(cases.size() > 10);
  for (const auto& one : cases) {
    const std::string pod(internal::Text(one.name));
    const auto part = [&](const char* key) { return JsonAt(data, Cat("cases/", pod, "/", key)); };
    AddPod(pod, part("ip"), part("containers"));
    Patch(pod, part("metadata"));
  }
  for (const bool protobuf : {true, false}) {
    const LogCapture log;
    RegistryOptions options = space.Options();
    options.dialects = {Dialect::kKratos};
    options.connection.protobuf = protobuf;
    const auto registry = Must(OpenRegistry("kubernetes", options));
    const std::vector<Service> services = Must(registry->ListServices());
    for (const auto& named : cases) {
      const std::string pod(internal::Text(named.name));
      const internal::Json& one = named.value;
      INFO(pod << (protobuf ? " in protobuf" : " in JSON"));
      // Kratos refuses this one. podreg reads the number as it is written, and warns.
      const bool unquoted = pod == "number-value";
      const internal::Json& instance = Member(one, "instance");
      std::set<std::string> expected;
      for (const auto& endpoint : internal::Items(Member(instance, "endpoints")))
        expected.emplace(internal::Text(endpoint));
      std::set<std::string> endpoints;
      for (const Service& service : services) {
        for (podreg::Node node : service.nodes) {
          if (node.pod != pod) continue;
          endpoints.insert(node.metadata.at("protocol") + "://" + node.address);
          if (unquoted) continue;
          node.metadata.erase("protocol");
          node.metadata.insert(service.metadata.begin(), service.metadata.end());
          CHECK(node.metadata == StringsOf(Member(instance, "metadata")));
          CHECK(service.name == internal::Text(Member(instance, "name")));
          CHECK(service.version == internal::Text(Member(instance, "version")));
        }
      }
      CHECK((unquoted ? endpoints.size() == 2 : endpoints == expected));
      // The log is written after the view has changed.
      const int warnings = Member(one, "error").IsString() ? 1 : 0;
      CHECK(Eventually([&] { return log.Count(Cat("/", pod, ": ")) == warnings; }));
    }
  }
}

TEST_CASE_METHOD(Kratos, "what is written is what Kratos was seen to read, and to leave",
                 "[kratos]") {
  const std::string data = WireData();
  const auto expect = [&](const std::string& name) {
    internal::JsonParser parser;
    const std::string text = WireMetadata(name);
    const internal::Json& metadata = *Must(parser.Parse(text));
    Strings labels = StringsOf(Member(metadata, "labels"));
    if (!labels.at("kratos-service-id").empty())
      labels["kratos-service-id"] = space.MetadataField("p", "uid");
    CHECK(space.Labels("p") == labels);
    CHECK(space.Annotations("p") == StringsOf(Member(metadata, "annotations")));
  };
  AddPod("p", JsonAt(data, "cases/by-podreg/ip"), JsonAt(data, "cases/by-podreg/containers"));
  const std::string address = JsonAt(data, "cases/by-podreg/ip") + ":9000";
  MustRun(Podreg({"register", "pricing", "--dialect", "kratos", "--pod", "p", "--version", "v1.4.0",
                  "--id", "n", "--address", address + "(protocol=grpc)", "--meta", "weight=5",
                  "--service-meta", "note=<\"é\">"}));
  expect("by-podreg");
  MustRun(Podreg({"deregister", "pricing", "--dialect", "kratos", "--pod", "p"}));
  expect("deregistered");
}

TEST_CASE_METHOD(Kratos, "a Kratos pod follows readiness, the cordon and its labels", "[kratos]") {
  AddPod("p");
  const auto registry = Open();
  const Watcher watch = Must(registry->Watch({.service = GENERATE("", "orders")}));
  const auto reason = [&] { return Must(registry->Explain("orders")).at(0).reason; };
  Patch("p", WireMetadata("registered"));
  CHECK(NextLine(watch) == Both("create orders@v1.2.0"));
  CHECK(Contains(Must(space.Open()->Explain("orders")).at(0).reason, "does not read the kratos"));
  space.SetReady("p", false);
  CHECK(NextLine(watch) == Both("delete orders@v1.2.0"));
  CHECK(reason() == "the pod is not Ready");
  space.SetReady("p", true);
  CHECK(NextLine(watch) == Both("create orders@v1.2.0"));
  space.Annotate("p", "cordon.podreg/orders", "slow");
  CHECK(NextLine(watch) == Both("delete orders@v1.2.0"));
  CHECK(reason() == "it is cordoned: slow");
  space.Annotate("p", "cordon.podreg/orders", "");
  CHECK(NextLine(watch) == Both("create orders@v1.2.0"));
  CHECK(Must(registry->Explain("")).at(0).live);
  space.Annotate("p", "kratos-service-metadata", R"({"weight":5})");
  CHECK(NextLine(watch) == Both("update orders@v1.2.0"));
  CHECK(Must(registry->GetService("orders"))[0].nodes.at(0).metadata.at("weight") == "5");
  CHECK(Contains(reason(), R"(put the value of "weight" in quotes)"));
  space.Annotate("p", "kratos-service-metadata", R"({"weight":[]})");
  CHECK(NextLine(watch) == Both("delete orders@v1.2.0"));
  CHECK(Contains(reason(), R"(kratos-service-metadata is not a JSON object of strings: "weight")"));
  space.Annotate("p", "kratos-service-metadata", "{}");
  CHECK(NextLine(watch) == Both("create orders@v1.2.0"));
  Patch("p", WireMetadata("deregistered"));
  CHECK(NextLine(watch) == Both("delete orders@v1.2.0"));
  CHECK(Must(registry->Explain("orders")).empty());

  AddPod("bare", "127.0.0.2", R"([{"name":"app","image":"none"}])");
  Patch("bare", WireMetadata("registered"));
  CHECK(Contains(reason(), "declares no containerPort"));
}

TEST_CASE_METHOD(Kratos, "each Kratos pod has its own weight and zone in the plan", "[kratos]") {
  const Lines metadata{R"({"weight":"300","zone":"a"})", "{}", R"({"podreg.share":"20"})"};
  for (size_t i = 0; i < metadata.size(); ++i) {
    AddPod(Cat("p", i), Cat("127.0.0.", i + 1));
    Patch(Cat("p", i), WireMetadata("registered"));
    space.Annotate(Cat("p", i), "kratos-service-metadata", metadata[i]);
  }
  Patch("p2", R"({"labels":{"kratos-service-version":"v2"}})");
  const std::string plan =
      MustRun(Podreg({"route", "orders(protocol=grpc)", "--dialect", "kratos", "-o", "json"}));
  Lines shares;
  for (int i = 0; !JsonAt(plan, Cat(i)).empty(); ++i) {
    shares.push_back(Cat(JsonAt(plan, Cat(i, "/address")), " ", JsonAt(plan, Cat(i, "/zone")), " ",
                         std::stod(JsonAt(plan, Cat(i, "/share")))));
  }
  std::ranges::sort(shares);
  CHECK(shares == Lines{"127.0.0.1:9000 a 0.6", "127.0.0.2:9000  0.2", "127.0.0.3:9000  0.2"});
  const auto selector = Must(
      Selector::Create(Open(), "orders", {.version = "v2", .metadata = {{"protocol", "http"}}}));
  CHECK(Must(selector.Pick()).node().address == "127.0.0.3:8000");
}

TEST_CASE_METHOD(Kratos, "what Kratos cannot hold is refused by name, in every dialect",
                 "[kratos]") {
  AddPod("p", "");
  space.StartPod("p", "fd00::1", "127.0.0.1");
  const auto registry = Open("p", {Dialect::kMicroMu, Dialect::kKratos});
  const Announcement held = Must(registry->Announce(kOrders));
  Must(held.WaitUntilRegistered(Soon()));
  const std::string version = space.MetadataField("p", "resourceVersion");
  const auto at = [](std::vector<podreg::Node> nodes) {
    return Service{.name = "orders", .nodes = std::move(nodes)};
  };
  const std::vector<std::pair<Service, std::string>> refusals{
      {{.name = "other", .nodes = kOrders.nodes}, R"(second service beside "orders")"},
      {{.name = "a/b", .nodes = kOrders.nodes}, R"(name "a/b" is no label value)"},
      {{.name = "_a", .nodes = kOrders.nodes}, R"(name "_a" is no label value)"},
      {{.name = "orders", .version = "1+2", .nodes = kOrders.nodes},
       R"(version "1+2" is no label)"},
      {{.name = "orders", .version = Repeat("1", 64), .nodes = kOrders.nodes}, "at most 63"},
      {{.name = "orders", .metadata = {{"k", "\xff"}}, .nodes = kOrders.nodes}, "invalid UTF-8"},
      {{.name = "orders", .metadata = {{"k", Repeat("x", 100'000)}}, .nodes = kOrders.nodes},
       "256 KiB"},
      {at({{.address = "db.example:9000"}}), R"(host "db.example")"},
      {at({{.address = "0.0.0.0:9000"}}), R"(host "127.0.0.1" is not the pod's first IP)"},
      {at({{.address = ":9000"}, {.address = ":9001"}}), "port 9001 is not declared"},
      {at({{"a", ":9000"}, {"b", ":9000"}}), "two nodes have the port 9000"},
      {at({{"a", ":9000", {{"protocol", "a b"}}}}), R"(protocol "a b" is no URL scheme)"}};
  for (const auto& [service, message] : refusals) {
    CHECK(Fails(registry->Register(service), Code::kInvalidArgument, message));
    CHECK(Fails(registry->Announce(service), Code::kInvalidArgument, message));
    if (service.name == "orders")
      CHECK(Fails(held.Update(service), Code::kInvalidArgument, message));
  }
  CHECK(Fails(registry->RegisterAll({kOrders, refusals[0].first}), Code::kInvalidArgument,
              R"("other" would be a second service)"));
  CHECK(Refused(
      Run(Podreg({"register", "orders", "--address", ":1", "--pod", "p", "--dialect", "kratos"})),
      2, "containerPort"));
  Must(registry->Deregister({.name = "other"}));
  CHECK(space.MetadataField("p", "resourceVersion") == version);
  CHECK(held.report().state == State::kRegistered);
}

TEST_CASE_METHOD(Kratos, "a Kratos entry loses all of its nodes or none", "[kratos]") {
  AddPod("p");
  const auto registry = Open("p", {Dialect::kMicroMu, Dialect::kKratos});
  const Service both{.name = "orders", .nodes = {{"a", ":9000"}, {"b", ":8000"}}};
  Must(registry->Register(both));
  const std::string stored = Stored("p");
  CHECK(Fails(registry->Deregister({.name = "orders", .nodes = {{"a"}}}), Code::kInvalidArgument,
              "port 8000 would stay"));
  Must(registry->Deregister({.name = "orders", .nodes = {{"unknown"}}}));
  CHECK(Stored("p") == stored);
  Must(registry->Deregister(both));
  CHECK(Must(registry->Explain("orders")).empty());
  // The port that was only declared does not hold the entry back.
  Must(registry->Register(kOrders));
  Must(registry->Deregister(kOrders));
  CHECK(Must(registry->Explain("orders")).empty());
}

TEST_CASE_METHOD(Kratos, "a Kratos announcement is updated, restored and withdrawn", "[kratos]") {
  AddPod("p");
  const Watcher watch = Must(Open()->Watch({.service = "orders"}));
  const auto registry = Open("p");
  const Announcement announcement = Must(registry->Announce(kOrders));
  CHECK(NextLine(watch) == Both("create orders@v1"));
  Service weighted = kOrders;
  weighted.nodes[0].metadata["weight"] = "7";
  Must(announcement.Update(weighted));
  CHECK(NextLine(watch) == Both("update orders@v1"));
  CHECK(space.Annotations("p").at("kratos-service-metadata") == R"({"weight":"7"})");

  const std::string stored = Stored("p");
  for (const std::string& damage :
       {WireMetadata("deregistered"), std::string(R"({"labels":{"kratos-service-app":null}})"),
        std::string(R"({"annotations":{"kratos-service-metadata":"{\"a\":[]}"}})")}) {
    Patch("p", damage);
    CHECK(Lines{NextLine(watch), NextLine(watch)} ==
          Lines{Both("delete orders@v1"), Both("create orders@v1")});
    CHECK(Stored("p") == stored);
  }
  Must(announcement.Withdraw());
  CHECK(NextLine(watch) == Both("delete orders@v1"));
  // The pod is free for another service.
  CHECK(registry->Register({.name = "other", .nodes = kOrders.nodes}).ok());
}

TEST_CASE_METHOD(Kratos, "an announcement gives way to Kratos, under any name", "[kratos]") {
  AddPod("p");
  const Announcement announcement =
      Must(Open("p")->Announce({.name = GENERATE("orders", "other"), .nodes = kOrders.nodes}));
  Must(announcement.WaitUntilRegistered(Soon()));
  Patch("p", WireMetadata("registered"));
  const std::string stored = Stored("p");
  Await("it to give way", [&] { return announcement.report().state == State::kReplaced; });
  Must(announcement.Withdraw());
  CHECK(Stored("p") == stored);
  CHECK(space.Labels("p").at("kratos-service-version") == "v1.2.0");
}

TEST_CASE_METHOD(Kratos, "podreg's readers fence a Kratos entry off, and its labels stay",
                 "[kratos]") {
  AddPod("p");
  const auto registry = Open();
  const Watcher watch = Must(registry->Watch({.service = "orders"}));
  std::optional<Process> process(Podreg({"run", "orders", "--address", ":9000", "--pod", "p",
                                         "--dialect", "kratos", "--", "sleep", "600"}));
  const std::string created = NextLine(watch);
  CHECK(created.ends_with(Node(9000)));
  space.SetContainer("p", "second", 1);
  CHECK(NextLine(watch).starts_with("delete"));
  CHECK(NextLine(watch) == created);
  process.reset();
  space.SetContainer("p", "third", 2);
  CHECK(NextLine(watch).starts_with("delete"));
  CHECK(Contains(Must(registry->Explain("orders")).at(0).reason, "announced at 1 container"));
  CHECK(space.Labels("p").at("kratos-service-app") == "orders");
}

TEST_CASE_METHOD(Kratos, "a service reads back the same in all three dialects, and once in all",
                 "[kratos]") {
  const std::vector all{Dialect::kGoMicro, Dialect::kMicroMu, Dialect::kKratos};
  const bool starts_late = GENERATE(false, true);
  AddPod("p", starts_late ? "" : "127.0.0.1");
  Must(Open("p", all)->Register({.name = "orders",
                                 .version = "v1",
                                 .metadata = {{"podreg.share", "10"}, {"team", "x"}},
                                 .endpoints = {{.name = "Get"}},
                                 .nodes = {{"a", ":9000", {{"protocol", "grpc"}, {"weight", "2"}}},
                                           {"", ":8000", {{"protocol", "ws"}, {"weight", "3"}}}}}));
  space.StartPod("p", "127.0.0.9");
  const std::vector<Service> expected = Must(space.Open()->ListServices());
  REQUIRE(expected.at(0).nodes.at(0).address == "127.0.0.9:9000");
  CHECK(Must(Open()->ListServices()) == expected);
  CHECK(Must(Open("", all)->ListServices()) == expected);
  CHECK(space.Annotations("p").at("kratos-service-metadata") ==
        R"({"podreg.share":"10","team":"x"})");

  // An edit of Kratos's annotation counts for podreg's readers too.
  space.Annotate("p", "kratos-service-metadata", R"({"weight":"9"})");
  const Service edited = Must(Open()->ListServices()).at(0);
  CHECK(edited.metadata.empty());
  CHECK(edited.nodes.at(0).metadata == Metadata{{"protocol", "grpc"}, {"weight", "9"}});

  const auto registry = Open("p", all);
  CHECK(Must(registry->Explain("orders")).size() == 3);
  Must(registry->Deregister({.name = "orders"}));
  CHECK(Must(registry->Explain("orders")).empty());
}

TEST_CASE_METHOD(Kratos, "metadata that many ports would multiply is neither written nor read",
                 "[kratos]") {
  std::string ports = R"({"containerPort":9000})";
  for (int port = 1; port < 100; ++port) ports += Cat(R"(,{"containerPort":)", port, "}");
  AddPod("p", "127.0.0.1", Cat(R"([{"name":"app","image":"none","ports":[)", ports, "]}]"));
  const auto registry = Open("p");
  const std::string big = Repeat("x", 50'000);
  CHECK(Fails(
      registry->Register({.name = "orders", .metadata = {{"k", big}}, .nodes = kOrders.nodes}),
      Code::kInvalidArgument, "limit of 4 MiB"));
  Must(registry->Register(kOrders));
  space.Annotate("p", "kratos-service-metadata", Cat(R"({"k":")", big, "\"}"));
  CHECK(Contains(Must(registry->Explain("orders")).at(0).reason, "limit of 4 MiB"));
}

TEST_CASE("a pod in memory declares ports for the Kratos dialect", "[kratos]") {
  RegistryOptions options{.dialects = {Dialect::kKratos}};
  CHECK(Fails(Must(OpenRegistry("memory", options))->Register(kOrders), Code::kInvalidArgument,
              "port 9000 is not declared"));
  for (const char* bad : {"grpc", "0", "1:2", "1/a/b"}) {
    options.extra["container-ports"] = bad;
    CHECK(Fails(OpenRegistry("memory", options), Code::kInvalidArgument, bad));
  }
  options.extra["container-ports"] = "9000,8000/http-web";
  const MemoryCluster cluster;
  const auto registry = Must(cluster.AddPod("p", {}, options));
  {
    const Announcement announcement = Must(registry->Announce(kOrders));
    CHECK(Resolve(*registry, "orders") == Lines{"orders@v1 p.default:8000=127.0.0.1:8000",
                                                "orders@v1 p.default:9000=127.0.0.1:9000"});
    CHECK(Must(registry->ListServices()).at(0).nodes.at(0).metadata.at("protocol") == "http");
  }
  CHECK(Resolve(*registry, "orders").empty());
}

}  // namespace
}  // namespace podreg::test
