// What podregd's HTTP routes leave out, and what they add for Prometheus.
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"

namespace podreg::test {
namespace {

using internal::Descriptor;

// The one node has the same id in every pod.
PodSpec WithSharedId(const std::string& ip, const std::string& metadata) {
  return Declaring("s", ip,
                   Cat(R"({"name":"s","version":"1","metadata":)", metadata,
                       R"(,"nodes":[{"id":"n","address":")", ip, R"(:1"}]})"));
}

TEST_CASE_METHOD(WithDaemon, "the routes take filters, and refuse malformed ones", "[daemon]") {
  space.AddPod("a", Declaring("s", "127.0.0.2"));
  space.AddPod("b", Declaring("s", "127.0.0.3",
                              R"({"name":"s","version":"2","metadata":{"team":"x"},"nodes":[)"
                              R"({"address":":1","metadata":{"port":"grpc"}},{"address":":2"}]})"));
  LaunchReady();
  const std::string grpc = MustRun(Podreg({"get", "s(port=grpc)", "-o", "json"}));
  for (const char* path :
       {"/v1/services?meta=port=grpc&meta=team=x", "/v1/services?meta=team%3Dx&meta=port%3Dgrpc",
        "/v1/services/s?meta=port=grpc", "/v1/services/s(port=grpc)?version=2"}) {
    CHECK(Get(path).body == grpc);
  }
  CHECK(Get("/v1/services?version=9").body == "[]\n");
  CHECK(Get("/v1/services/s?version=9").code == 404);
  CHECK(Contains(Get("/v1/services/s(version=2").body, "is not closed"));
  const std::string targets = Get("/v1/prometheus?version=1").body;
  CHECK(Contains(targets, "127.0.0.2"));
  CHECK(!Contains(targets, "127.0.0.3"));
  for (const auto& [path, fault] :
       Strings{{"/v1/services?meta=port", "meta takes KEY=VALUE"},
               {"/v1/services?version=1&version=2", "cannot be both"},
               {"/v1/services/s(port)", "is not KEY=VALUE"},
               {"/v1/services/s(version=1)?version=2", "cannot be both"},
               {"/v1/watch?service=s()", "malformed"},
               {"/v1/prometheus?namespace=", "namespace is empty"},
               {"/v1/prometheus?include_not_ready=yes", "true or false"}}) {
    const HttpReply reply = Get(path);
    INFO(path << ": " << reply.body);
    CHECK(reply.code == 400);
    CHECK(Contains(reply.body, fault));
  }
}

TEST_CASE_METHOD(WithDaemon, "another namespace neither hides a node nor sets its metadata",
                 "[daemon]") {
  // This namespace sorts first, and so wins wherever the two are merged.
  const Space other(cluster, "z-" + space.name());
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  space.AddPod("p", WithSharedId("127.0.0.2", R"({"podreg.share":"5"})"));
  other.AddPod("p", WithSharedId("127.0.0.3", "{}"));
  LaunchReady({"-A"});
  const std::string query = "namespace=" + other.name();
  const std::string alone = MustRun(Podreg({"get", "s", "-n", other.name(), "-o", "json"}));
  CHECK_FALSE(Contains(Get("/v1/services/s").body, alone.substr(1, alone.size() - 3)));
  CHECK(Get("/v1/services?" + query).body == alone);
  CHECK(Get("/v1/services/s?" + query).body == alone);
  CHECK(Get("/v1/services/s(" + query + ")").body == alone);
  CHECK(MustRun(Podreg({"list", "-A", "-l", query, "-o", "json"})) == alone);
  CHECK(JsonAt(Get("/v1/prometheus?" + query).body, "0/targets/0") == "127.0.0.3:1");
  CHECK(JsonAt(MustRun(Podreg({"route", "s(" + query + ")", "-A", "-o", "json"})), "0/address") ==
        "127.0.0.3:1");

  const Descriptor stream(Dial(http_port));
  SendAll(stream.get(), "GET /v1/watch?service=s&replay=true&" + query + " HTTP/1.0\r\n\r\n");
  const auto next = [&] {
    ReadUntil(stream.get(), "data: ");
    const std::string line = ReadUntil(stream.get(), "\n");
    return Cat(JsonAt(line, "action"), " ", JsonAt(line, "service/nodes/0/address"));
  };
  CHECK(next() == "create 127.0.0.3:1");
  CHECK(ReadUntil(stream.get(), "data: {}\n") == "\nevent: replayed\ndata: {}\n");
  space.DeletePod("p");
  other.DeletePod("p");
  CHECK(next() == "delete 127.0.0.3:1");
}

TEST_CASE_METHOD(WithDaemon, "/v1/routes gives the shares that podreg route does", "[daemon]") {
  space.AddPod("a", Declaring("s", "127.0.0.2"));
  space.AddPod("b", Declaring("s", "127.0.0.3",
                              R"({"name":"s","version":"2","metadata":{"podreg.share":"10"},)"
                              R"("nodes":[{"address":":1"},{"address":"localhost:2"}]})"));
  space.AddPod("c", Declaring("t"));
  LaunchReady();
  const std::string routes = Get("/v1/routes").body;
  const std::string printed = MustRun(Podreg({"route", "s", "-o", "json"}));
  for (const char* field : {"0/address", "0/share", "1/address", "1/share"}) {
    CHECK(JsonAt(routes, Cat("0/nodes/", field)) == JsonAt(printed, field));
  }
  CHECK(JsonAt(routes, "0/versions/1/percent") == "10%");
  CHECK(Contains(JsonAt(routes, "0/problems/0"), "is not an IP address"));
  CHECK(JsonAt(routes, "1/service") == "t");
  CHECK(JsonAt(Get("/v1/routes?version=2").body, "0/versions/0/percent") == "100%");
  CHECK(Get("/v1/routes?version=9").body == "[]\n");
  CHECK(Get("/v1/routes?meta=port").code == 400);
  space.DeletePod("b");
  CHECK(Eventually([&] { return JsonAt(Get("/v1/routes").body, "0/nodes/0/percent") == "100%"; }));
}

TEST_CASE_METHOD(WithDaemon, "Prometheus can scrape unready and cordoned pods, which get no calls",
                 "[daemon]") {
  space.AddPod("live", Declaring("s", "127.0.0.2"));
  space.AddPod("sick", Declaring("s", "127.0.0.3"));
  space.AddPod("unready", Declaring("s", "127.0.0.4"));
  space.SetReady("unready", false);
  MustRun(Podreg({"cordon", "--pod", "sick", "--reason", "leaks"}));
  LaunchReady();
  const auto scraped = [&](const std::string& query) {
    const std::string body = Get("/v1/prometheus" + query).body;
    Lines pods;
    for (const char* pod : {"live", "sick", "unready"}) {
      if (Contains(body, Cat("\"pod\":\"", pod, "\""))) pods.emplace_back(pod);
    }
    return pods;
  };
  // With no way to the API server, the first such request can only be served from the shared watch.
  relay.Cut();
  REQUIRE(HasMetric("podreg_synced 0"));
  CHECK(scraped("?include_not_ready=true") == Lines{"live", "sick", "unready"});
  relay.Restore();
  CHECK(scraped("?include_not_ready=true&version=2").empty());
  CHECK(scraped("") == Lines{"live"});
  CHECK(JsonAt(Get("/v1/not-live").body, "0/reason") == "it is cordoned: leaks");
  AdsClient client(xds_port);
  client.Want(kAssignmentType, {"s"});
  CHECK(client.Next() == "s[127.0.0.2:8080]");
  space.DeletePod("unready");
  CHECK(Eventually([&] { return scraped("?include_not_ready=true") == Lines{"live", "sick"}; }));
}

}  // namespace
}  // namespace podreg::test
