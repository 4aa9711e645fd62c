// Annotations steer stock gRPC clients: C++ under [steering], JavaScript and Python under
// [interop].
#include "absl/strings/str_replace.h"
#include "podreg/grpc/grpc.h"
#include "test/cluster/plugins/fleet.h"

namespace podreg::test {
namespace {

struct Steering : Fleet {
  using StartClients = void (Fleet::*)();

  bool AllGoTo(const std::string& address) const {
    return EachMakes(
        100, [&](const Lines& replies) { return std::ranges::count(replies, address) == 100; });
  }

  void Canary(StartClients start) {
    Add("a1", "1", {}, {{"zone", "a"}, {"weight", "3"}});
    Add("a2", "1", {}, {{"zone", "a"}});
    Add("b1", "1", {}, {{"zone", "b"}});
    Add("canary", "2", {{"podreg.share", "0"}}, {{"zone", "b"}});
    (this->*start)();
    CHECK(Reaches({"a1", "a2"}, 500));
    for (const char* share : {"5", "50"}) {
      SetOnVersion("2", {{"podreg.share", share}});
      CHECK(Reaches({"a1", "a2", "canary"}, 5000));
    }
    SetOnVersion("2", {{"podreg.share", "100"}});
    CHECK(Reaches({"canary"}, 300));
    SetOnVersion("2", {{"podreg.share", "0"}});
    CHECK(Reaches({"a1", "a2"}, 500));

    for (const char* pod : {"a1", "a2"}) space.SetReady(pod, false);
    CHECK(Reaches({"b1"}, 300));
    for (const char* pod : {"a1", "a2"}) space.SetReady(pod, true);
    CHECK(Reaches({"a1", "a2"}, 500));
    Podreg({"cordon", "--pod", "a1", "--reason", "false"});
    CHECK(Reaches({"a2"}, 300));
    Podreg({"uncordon", "--pod", "a1"});
    CHECK(Reaches({"a1", "a2"}, 500));

    for (const char* nonsense : {"many", "-1", "1e999", "nan"}) {
      SetOnVersion("2", {{"podreg.share", "100"}});
      CHECK(Reaches({"canary"}, 50));
      replicas.at("a2").service.nodes[0].metadata["weight"] = nonsense;
      Metadata metadata;
      for (const char* key :
           {"podreg.share", "podreg.retries", "podreg.retry-on", "podreg.eject", "weight", "zone"})
        metadata[key] = nonsense;
      for (const char* version : {"1", "2"}) SetOnVersion(version, metadata);
      CHECK(Reaches({"a1", "a2"}, 500));
    }
    CHECK(Failures() == Lines());
    CHECK(HasMetric("podreg_xds_rejections_total 0"));
  }

  // An update makes a client start its round again, so two retries can meet the same node.
  void SickNode(StartClients start) {
    const Metadata retrying{{"podreg.retries", "4"}, {"podreg.eject", "off"}};
    for (const char* pod : {"a", "b", "sick"}) Add(pod, "1", retrying);
    Replica& sick = replicas.at("sick");
    (this->*start)();
    CHECK(Reaches({"a", "b", "sick"}, 300));
    for (const Metadata& policy : {Metadata{}, Metadata{{"podreg.eject", "50"}}, retrying}) {
      SetOnVersion("1", policy);
      CHECK(EachMakes(150, [](const Lines&) { return true; }));
    }
    sick.fails = true;
    const auto calls_to_sick = [&] {
      const long before = sick.calls;
      REQUIRE(EachMakes(150, [](const Lines&) { return true; }));
      return sick.calls - before;
    };
    CHECK(calls_to_sick() > 50);
    SetOnVersion("1", {{"podreg.retries", "4"}, {"podreg.eject", "50"}});
    CHECK(Eventually([&] { return calls_to_sick() == 0; }));
    CHECK(Failures() == Lines());
    SetOnVersion("1", {{"podreg.eject", "0"}});
    CHECK(EachMakes(30, [](const Lines& replies) {
      return std::ranges::count(replies, "failed with code 14") > 0;
    }));
    SetOnVersion("1", {{"podreg.retries", "4"}, {"podreg.retry-on", "internal,unavailable"}});
    CHECK(EachMakes(60, [](const Lines& replies) {
      return std::ranges::count(replies, "failed with code 14") == 0;
    }));
    CHECK(HasMetric("podreg_xds_rejections_total 0"));
  }
};

TEST_CASE_METHOD(Steering, "C++ follows a canary, zones and a cordon with no failed call",
                 "[steering]") {
  Canary(&Fleet::StartCppClients);
}

TEST_CASE_METHOD(Steering, "C++ retries around a sick node, and ejects it", "[steering]") {
  SickNode(&Fleet::StartCppClients);
}

TEST_CASE_METHOD(Steering, "JavaScript and Python follow a canary, zones and a cordon",
                 "[interop]") {
  Canary(&Fleet::StartOtherClients);
}

TEST_CASE_METHOD(Steering, "JavaScript and Python retry around a sick node, and eject it",
                 "[interop]") {
  SickNode(&Fleet::StartOtherClients);
}

TEST_CASE_METHOD(Steering, "calls go to another zone when the own zone's servers are down",
                 "[steering]") {
  Add("near", "1", {{"zone", "a"}});
  const std::string far = Add("far", "2", {{"zone", "b"}}).address;
  StartCppClients();
  CHECK(Reaches({"near"}, 100));
  const Announcement still_listed = std::move(replicas.at("near").announcement);
  replicas.erase("near");
  CHECK(AllGoTo(far));
}

TEST_CASE_METHOD(Steering, "the resolver works under a proxy", "[steering]") {
  const std::string address = Add("a", "1", {}).address;
  const ScriptedServer proxy([](const Exchange& exchange) { exchange.Reply(403, "no"); });
  clients.emplace_back(Argv{BuiltProgram("greeter_client")},
                       ProcessOptions{.env = {{"KUBECONFIG", space.kubeconfig()},
                                              {"https_proxy", proxy.url()},
                                              {"no_proxy", "127.0.0.1"}}});
  CHECK(AllGoTo(address));
  CHECK(Failures().empty());
  CHECK(proxy.requests().empty());
}

TEST_CASE_METHOD(Steering, "a child process gets a resolver of its own", "[steering]") {
  const std::string address = Add("a", "1", {}).address;
  const ScopedEnv bootstrap("GRPC_XDS_BOOTSTRAP_CONFIG", std::nullopt);
  const ScopedEnv exempt("no_grpc_proxy", std::nullopt);
  const auto empty = Must(OpenRegistry("memory"));
  Must(EnableGrpcResolver(empty));
  CHECK(Fails(EnableGrpcResolver(empty), Code::kFailedPrecondition));
  clients.emplace_back(Argv{BuiltProgram("greeter_client")},
                       ProcessOptions{.env = {{"KUBECONFIG", space.kubeconfig()},
                                              {"GRPC_XDS_BOOTSTRAP_CONFIG",
                                               internal::Env("GRPC_XDS_BOOTSTRAP_CONFIG")}}});
  CHECK(AllGoTo(address));
}

TEST_CASE_METHOD(Steering, "a filter keeps calls in one namespace and off an admin port",
                 "[steering]") {
  const std::string address = Add("a", "1", {}, {{"port", "grpc"}}).address;
  Add("admin", "1", {}, {{"port", "admin"}});
  const Space other(cluster);
  other.AddPod("a");
  Must(other.Open("a")->Register({.name = "greeter",
                                  .version = "2",
                                  .metadata = {{"podreg.share", "100"}},
                                  .nodes = {{.address = ":1", .metadata = {{"port", "grpc"}}}}}));
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  LaunchReady({"-A"});
  clients.emplace_back(
      Argv{BuiltProgram("greeter_client"),
           Cat("xds:///greeter(namespace=", space.name(), ",port=grpc)"), "--own-bootstrap"},
      ProcessOptions{
          .env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", xds_port))}}});
  CHECK(AllGoTo(address));
  CHECK(Failures().empty());
}

TEST_CASE_METHOD(Steering, "a malformed target fails calls, and says why", "[steering]") {
  Add("a", "1", {});
  Process client({BuiltProgram("greeter_client"), "xds:///greeter(version)"},
                 {.env = {{"KUBECONFIG", space.kubeconfig()}}});
  client.AwaitOutput("failed with code 14");
  const std::string complaint = client.err();
  CAPTURE(complaint);
  CHECK(Contains(complaint, "podreg: cannot read the target"));
  CHECK(Contains(complaint, "KEY=VALUE"));
}

TEST_CASE_METHOD(Steering, "a client that starts in a long outage recovers", "[steering]") {
  const std::string address = Add("a", "1", {}).address;
  relay.Cut();
  const TempDir dir;
  const std::string config = absl::StrReplaceAll(
      ReadFile(space.kubeconfig()), {{Cat("https://127.0.0.1:", cluster.port()), relay.url()}});
  Process client({BuiltProgram("greeter_client"), "xds:///greeter"},
                 {.env = {{"KUBECONFIG", dir.Write("config", config)}}});
  // By then gRPC has given up on the listener.
  client.AwaitOutput("failed with code 14");
  relay.Restore();
  CHECK(Eventually([&] { return Contains(client.out(), address); }));
}

}  // namespace
}  // namespace podreg::test
