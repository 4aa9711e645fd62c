// A call goes to one port, in every dialect.
#include "test/unit/registry/played_pods.h"

namespace podreg::test {
namespace {

// Each port has its metadata.
Pods Offering(const std::string& name, const std::map<int, Metadata>& ports,
              const std::string& version = "1") {
  internal::JsonWriter nodes;
  nodes.BeginArray();
  for (const auto& [port, metadata] : ports) {
    nodes.BeginObject()
        .Field("address", Cat(":", port))
        .Key("metadata")
        .Strings(metadata)
        .EndObject();
  }
  return {.name = name, .version = version, .nodes = nodes.EndArray().str()};
}

Metadata Named(const std::string& name) { return {{"port", name}}; }

Pods OfKratos(const std::string& name, const std::string& ports, const std::string& metadata = "{}",
              const std::string& protocols = "{}") {
  return {.name = name,
          .nodes = "",
          .annotations = {{"kratos-service-metadata", metadata},
                          {"kratos-service-protocols", protocols}},
          .labels = {{"kratos-service-app", "s"}, {"kratos-service-version", "1"}},
          .ports = ports};
}

const RegistryOptions kReadsKratos{.dialects = {Dialect::kKratos}};

TEST_CASE("a target that names no port gets the gRPC port") {
  const Pods both = Offering("p", {{1, Named("grpc")}, {2, Named("metrics")}});
  const Metadata api{{"port", "api"}, {"protocol", "grpc"}};
  CheckStories({
      {"by name", {both}, {{"p:1", 1}}},
      {"by protocol", {Offering("p", {{1, api}, {2, {}}})}, {{"p:1", 1}}},
      {"the name comes first", {Offering("p", {{1, api}, {2, Named("grpc")}})}, {{"p:2", 1}}},
      {"a pod that lacks it", {both, Offering("q", {{2, Named("metrics")}})}, {{"p:1", 1}}},
      {"old pods have yet to name theirs", {{"old", 3}, both}, {{"old", .75}, {"p:1", .25}}},
      {"or to name it alike", {Offering("old", {{1, api}}), both}, {{"old:1", .5}, {"p:1", .5}}},
      {"one that names a port gets that", {both}, {{"p:2", 1}}, "s(port=metrics)"},
      {"or its number", {both}, {{"p:2", 1}}, "s(port=2)"},
  });
}

TEST_CASE("with one kind of port there is nothing to choose") {
  const Pods http = Offering("old", {{1, Named("http")}});
  const Metadata udp{{"port", "dns"}, {"transport", "UDP"}};
  CheckStories({
      {"workers", {Offering("p", {{1, {}}, {2, {}}})}, {{"p:1", .5}, {"p:2", .5}}},
      {"UDP does not count", {Offering("p", {{1, Named("http")}, {2, udp}})}, {{"p:1", 1}}},
      {"unless it is named",
       {Offering("p", {{1, Named("http")}, {2, udp}})},
       {{"p:2", 1}},
       "s(port=dns)"},
      {"a new version renames its port",
       {http, Offering("new", {{1, Named("web")}}, "2")},
       {{"old:1", .5}, {"new:1", .5}}},
      {"a new version adds one",
       {http, Offering("new", {{1, Named("http")}, {2, Named("admin")}}, "2")},
       {{"old:1", .5}, {"new:1", .5}}},
  });
}

TEST_CASE("a rollout that changes the ports takes no pod out, and floods none") {
  const auto canary = [](const std::map<int, Metadata>& ports) {
    Pods pods = Offering("new", ports);
    pods.metadata = Sharing("1");
    return pods;
  };
  const Pods rpc = Offering("old", {{1, Named("rpc")}});
  CheckStories({
      {"a canary names it grpc",
       {rpc, canary({{2, Named("grpc")}})},
       {{"old:1", .99}, {"new:2", .01}}},
      {"a canary adds that",
       {rpc, canary({{1, Named("rpc")}, {2, Named("grpc")}})},
       {{"old:1", .99}, {"new:2", .01}}},
      {"a canary has another",
       {rpc, canary({{2, Named("web")}})},
       {{"old:1", .99}, {"new:2", .01}}},
      {"a canary has two others",
       {rpc, canary({{2, Named("web")}, {3, Named("admin")}})},
       {{"old:1", 1}}},
      {"the same version names it grpc",
       {rpc, Offering("new", {{1, Named("grpc")}})},
       {{"old:1", .5}, {"new:1", .5}}},
      {"or anything else",
       {rpc, Offering("new", {{1, Named("web")}})},
       {{"old:1", .5}, {"new:1", .5}}},
      {"or adds a port",
       {rpc, Offering("new", {{1, Named("rpc")}, {2, Named("metrics")}})},
       {{"old:1", .5}, {"new:1", .5}}},
      {"or names two, where it had one",
       {{"old"}, Offering("new", {{80, Named("http")}, {2, Named("metrics")}})},
       {{"old", .5}, {"new", .5}}},
  });
  const PlayedPods unrelated({rpc, Offering("other", {{2, Named("admin")}})});
  CHECK(Fails(unrelated.PlanFor().why_empty, Code::kInvalidArgument, "(port=admin, port=rpc)"));
}

TEST_CASE("several ports and none for gRPC are an error that lists them") {
  for (const auto& [pods, listed] : std::vector<std::pair<Pods, std::string>>{
           {Offering("p", {{1, Named("http")}, {2, Named("admin")}}),
            "(port=admin, port=http); name one, as in s(port=admin)"},
           {Offering("p", {{1, {}}, {2, Named("metrics")}}), "(port=1, port=metrics)"},
           {Offering("p", {{1, {{"transport", "SCTP"}}}}), "has no TCP port"},
           {OfKratos("p", "1/TCP/,2/TCP/"), "(port=1, port=2)"},
           {OfKratos("p", "1/TCP/http,2/TCP/"), "(port=2, protocol=http)"}}) {
    const PlayedPods played({pods}, {.dialects = {Dialect::kMicroMu, Dialect::kKratos}});
    CHECK(played.Calls().empty());
    CHECK(Fails(played.PlanFor().why_empty, Code::kInvalidArgument, listed));
  }
}

TEST_CASE("of a Kratos pod's ports with one scheme, calls go to the one that Kratos dials") {
  const std::string http = "s(protocol=http)";
  CheckStories(
      {
          {"the first",
           {OfKratos("p", "18000/TCP/http,15090/TCP/http-envoy-prom")},
           {{"p:18000", 1}},
           http},
          {"the one that the entry states",
           {OfKratos("p", "15090/TCP/http-envoy-prom,8000/TCP/", "{}", R"({"8000":"http"})")},
           {{"p:8000", 1}},
           http},
          {"the first of those",
           {OfKratos("p", "2/TCP/,1/TCP/", "{}", R"({"1":"http","2":"http"})")},
           {{"p:2", 1}},
           http},
          {"the sidecar's has its own name",
           {OfKratos("p", "8000/TCP/http,15090/TCP/http-envoy-prom")},
           {{"p:15090", 1}},
           "s(protocol=http-envoy-prom)"},
          {"a bare name",
           {OfKratos("p", "8000/TCP/http,9000/TCP/grpc,9001/TCP/grpc-admin")},
           {{"p:9000", 1}}},
          {"UDP does not count", {OfKratos("p", "53/UDP/dns,8000/TCP/http")}, {{"p:8000", 1}}},
      },
      kReadsKratos);
}

TEST_CASE("where Kratos's clients find a pod, its weight is 100 by default, as for them") {
  std::vector<Pods> fleet{OfKratos("plain", "80/TCP/grpc"),
                          OfKratos("light", "80/TCP/grpc", R"({"weight":"10"})")};
  fleet[0].count = 2;
  const Parts parts{{"plain", 200. / 210}, {"light", 10. / 210}};
  CHECK(Alike(PlayedPods(fleet, kReadsKratos).Calls(), parts));
  // As podreg writes them in two dialects, for a reader of the other.
  fleet[0].nodes = fleet[1].nodes = Pods().nodes;
  fleet[1].metadata = {{"weight", "10"}};
  CHECK(Alike(PlayedPods(fleet).Calls(), parts));
}

}  // namespace
}  // namespace podreg::test
