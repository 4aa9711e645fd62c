// The resources that carry a plan, as a bare xDS stream gets them.
#include "podreg/grpc/xds_server.h"
#include "podreg/registry/memory.h"
#include "test/cluster/plugins/grpc/ads_client.h"

namespace podreg::test {
namespace {

using internal::ResourceName;

struct Shape {
  MemoryCluster pods;
  std::shared_ptr<Registry> stable = Must(pods.AddPod("stable"));
  std::shared_ptr<Registry> canary = Must(pods.AddPod("canary"));
  const XdsServer server = Must(XdsServer::Start(stable, {.follow_all = true}));
  AdsClient client{server.port()};
  const std::string group = "podreg:group @2 | s";
  const std::string nodes = "podreg:nodes @2 | s";
  const Lines clusters{"s", group, "podreg:nodes @2 eject 90/100 | s",
                       "podreg:fallback @2 eject 90/0 | s"};

  static void Register(Registry& pod, const std::string& version, int count,
                       const Metadata& metadata = {}) {
    Service service{.name = "s", .version = version, .metadata = metadata};
    for (int i = 1; i <= count; ++i)
      service.nodes.push_back({.id = Cat(i), .address = Cat("127.0.0.", version, ":", i)});
    Must(pod.Register(service));
  }

  // Each cluster's percentage of the calls, in the next listener.
  static std::map<std::string, long> NextSplit(AdsClient& of) {
    do {
      REQUIRE_FALSE(of.Next().starts_with("ended"));
    } while (of.last_type() != kListenerType);
    xds::HttpConnectionManager manager;
    REQUIRE(
        manager.ParseFromString(of.Last<xds::Listener>().api_listener().api_listener().value()));
    const xds::RouteAction& route = manager.route_config().virtual_hosts(0).routes(0).route();
    if (!route.cluster().empty()) return {{route.cluster(), 100}};
    std::map<std::string, long> split;
    for (const xds::ClusterWeight& cluster : route.weighted_clusters().clusters()) {
      REQUIRE(cluster.weight().value() > 0);
      split[cluster.name()] = std::lround(100. * cluster.weight().value() /
                                          route.weighted_clusters().total_weight().value());
    }
    return split;
  }

  xds::Cluster ClusterCalled(const std::string& name) const {
    AdsClient asking(server.port());
    asking.Want(kClusterType, {name});
    REQUIRE(asking.Next() == name);
    return asking.Last<xds::Cluster>();
  }

  uint32_t MostToEject(const std::string& cluster) const {
    return ClusterCalled(cluster).outlier_detection().max_ejection_percent().value();
  }
};

using Percentages = std::map<std::string, long>;

TEST_CASE_METHOD(Shape, "a new group gets its share once the client has its cluster", "[grpc]") {
  Register(*stable, "1", 1);
  for (const char* type : internal::kResourceTypes) {
    client.Want(type, {"s"});
    CHECK(client.Next().starts_with("s"));
  }
  Register(*canary, "2", 1, {{"podreg.share", "30"}});
  CHECK(NextSplit(client) == Percentages{{"s", 100}, {group, 0}});
  CHECK(client.Next() == "s[127.0.0.1:1 127.0.0.2:1]");
  client.Want(kClusterType, clusters);
  client.Next();
  CHECK(client.last_type() == kClusterType);
  client.Want(kAssignmentType, {"s", nodes});
  CHECK(client.Next() == nodes + "[127.0.0.2:1]");
  CHECK(NextSplit(client) == Percentages{{"s", 70}, {group, 30}});

  // Another share is another listener, and nothing else.
  Register(*canary, "2", 1, {{"podreg.share", "60"}});
  CHECK(NextSplit(client) == Percentages{{"s", 40}, {group, 60}});
  Register(*canary, "2", 1, {{"podreg.share", "0"}});
  CHECK(client.Next() == "s");
  // A client that still has the cluster finds it empty, and so turns to the base.
  CHECK(client.Next() == nodes + "[] s[127.0.0.1:1]");
}

TEST_CASE_METHOD(Shape, "only a client that brings a route has to learn of a cluster", "[grpc]") {
  Register(*stable, "1", 1);
  Register(*canary, "2", 1, {{"podreg.share", "30"}});
  client.Want(kListenerType, {"s"});
  CHECK(NextSplit(client) == Percentages{{"s", 70}, {group, 30}});
  for (const bool has_group : {true, false}) {
    AdsClient moved(server.port());
    moved.version = client.version;
    moved.Want(kClusterType, has_group ? clusters : Lines{"s"});
    moved.Want(kListenerType, {"s"});
    CHECK(NextSplit(moved).at(group) == (has_group ? 30 : 0));
  }
}

TEST_CASE_METHOD(Shape, "at most a fifth of the base is ejected, and never its only node",
                 "[grpc]") {
  const auto [in_base, others] = GENERATE(std::pair(1, 1), std::pair(2, 9), std::pair(5, 1),
                                          std::pair(10, 0), std::pair(11, 1), std::pair(20, 20));
  Register(*stable, "1", in_base);
  if (others > 0) Register(*canary, "2", others, {{"podreg.share", "10"}});
  const uint32_t percent = MostToEject("s");
  // A client ejects while fewer than that are out.
  const double most = std::ceil(percent / 100. * (in_base + others) - 1e-9);
  CHECK(most <= std::ceil(in_base / 5.));
  CHECK((percent == 0) == (in_base == 1));
  xds::AggregateCluster listed;
  REQUIRE(listed.ParseFromString(ClusterCalled(group).cluster_type().typed_config().value()));
  CHECK(MostToEject(listed.clusters(0)) == 100);
  CHECK(MostToEject(listed.clusters(1)) == percent);

  // gRPC 1.51 takes no change to a cluster in a list.
  const std::string fallback = ClusterCalled(listed.clusters(1)).SerializeAsString();
  Must(stable->Deregister({.name = "s"}));
  pods.AnnotateService("s", "podreg/eject", "off");
  CHECK(ClusterCalled(listed.clusters(1)).SerializeAsString() == fallback);
}

TEST_CASE_METHOD(Shape, "a locality holds one version", "[grpc]") {
  Register(*stable, "1", 3);
  Register(*canary, "2", 1);
  client.Want(kAssignmentType, {"s"});
  client.Next();
  std::map<int, uint32_t> weights;
  for (const auto assignment = client.Last<xds::ClusterLoadAssignment>();
       const auto& locality : assignment.endpoints()) {
    weights[locality.lb_endpoints_size()] = locality.load_balancing_weight().value();
  }
  CHECK(weights == std::map<int, uint32_t>{{3, 750'000'000}, {1, 250'000'000}});
}

TEST_CASE_METHOD(Shape, "the smallest of many groups share a cluster", "[grpc]") {
  Register(*stable, "1", 1);
  std::vector<std::shared_ptr<Registry>> others;
  for (int version = 10; version < 50; ++version) {
    Register(*others.emplace_back(Must(pods.AddPod(Cat("p", version)))), Cat(version), 1,
             {{"podreg.share", version < 19 ? "1" : "2"}});
  }
  client.Want(kListenerType, {"s"});
  const Percentages split = NextSplit(client);
  CHECK(split.size() == 33);
  CHECK(split.at("s") == 29);
  CHECK(split.at("podreg:group others | s") == 9);
  client.Want(kAssignmentType, {"podreg:nodes others | s"});
  client.Next();
  CHECK(client.Last<xds::ClusterLoadAssignment>().endpoints_size() == 9);
}

TEST_CASE("a resource's name gives back its target, whatever that holds", "[grpc]") {
  using enum ResourceName::Kind;
  for (const char* target : {"s", "a | b", "podreg:group @2 | s", "q\"\\%22", "s(a=|)", ""}) {
    for (const auto kind : {kBase, kGroup, kNodes, kFallback, kFault}) {
      const std::string name = ResourceName{kind, target, "@1 | \"x"}.ToString();
      INFO(name);
      CHECK(ResourceName::Parse(name).target == target);
      CHECK(ResourceName::Parse(name).kind == kind);
      CHECK(name.find_first_of("\"\\") == std::string::npos);
    }
  }
}

}  // namespace
}  // namespace podreg::test
