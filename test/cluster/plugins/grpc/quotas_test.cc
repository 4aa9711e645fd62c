// A client that asks for too much is refused, and no other.
#include <list>

#include "podreg/registry/memory.h"
#include "test/cluster/plugins/fleet.h"
#include "test/cluster/plugins/grpc/ads_client.h"

namespace podreg::test {
namespace {

// What a stock client would quote for the name. It is the name itself if that has a node.
std::string CauseFor(AdsClient& client, const Lines& kept, const std::string& name) {
  Lines names = kept;
  names.push_back(name);
  client.Want(kClusterType, names);
  while (true) {
    std::string line = client.Next();
    if (line.starts_with("ended")) return line;
    if (client.last_type() == kClusterType && line.starts_with(name))
      return client.Last<xds::Cluster>().eds_cluster_config().service_name();
  }
}

TEST_CASE("a name past a limit is told why, and is served once there is room", "[xds]") {
  const auto registry = Must(OpenRegistry("memory"));
  const XdsServer server = Must(XdsServer::Start(
      registry, {.follow_all = true, .max_streams = 2, .max_names_per_stream = 2, .max_names = 3}));
  AdsClient first(server.port());
  first.Want(kClusterType, {"x", "y"});
  CHECK(Contains(CauseFor(first, {"x", "y"}, "c"), "a stream is limited to 2 names of 512 bytes"));
  std::optional<AdsClient> second(std::in_place, server.port());
  CHECK(Contains(CauseFor(*second, {}, Repeat("a", 513)), "a stream is limited to"));
  CHECK(Contains(CauseFor(*second, {}, "z"), "has no live node"));
  CHECK(Contains(CauseFor(*second, {"z"}, "b"), "this server is at its limit of 3 distinct names"));
  CHECK(AdsClient(server.port()).Next() == "ended 8: this server is at its limit of 2 streams");
  CHECK(server.stats().refused_names == 3);
  CHECK(server.stats().refused_streams == 1);

  Must(registry->Register({.name = "b", .nodes = {{.address = "127.0.0.2:1"}}}));
  first.Want(kClusterType, {"x"});
  second->Want(kAssignmentType, {"b"});
  CHECK(Eventually([&] { return second->Next() == "b[127.0.0.2:1]"; }));
}

TEST_CASE("a client that comes to a full server keeps its nodes, and tries others first", "[xds]") {
  const XdsServer server =
      Must(XdsServer::Start(Must(OpenRegistry("memory")), {.follow_all = true, .max_names = 1}));
  AdsClient first(server.port());
  first.Want(kAssignmentType, {"a"});
  CHECK(first.Next() == "a[]");
  AdsClient moved(server.port());
  moved.version = "5/";
  for (const char* type : internal::kResourceTypes) moved.Want(type, {"b"});
  CHECK(moved.Next().empty());
  CHECK(moved.Next().starts_with("ended 14"));
  AdsClient again(server.port());
  again.version = moved.version;
  CHECK(Contains(CauseFor(again, {}, "b"), "at its limit of 1 distinct names"));
}

TEST_CASE("a connection whose only stream was refused is closed", "[xds]") {
  const XdsServer server = Must(XdsServer::Start(Must(OpenRegistry("memory")), {.max_streams = 1}));
  const auto serving = AdsClient::Connect(server.port(), 2);
  AdsClient served(serving);
  served.Want(kAssignmentType, {"a"});
  CHECK(served.Next() == "a[]");
  CHECK(AdsClient(serving).Next().starts_with("ended 8"));
  const auto unserved = AdsClient::Connect(server.port(), 3);
  CHECK(Eventually([&] { return AdsClient(unserved).Next().starts_with("ended 14"); }));
  served.Want(kAssignmentType, {"a", "b"});
  CHECK(served.Next() == "b[]");
}

TEST_CASE("a request past its limit ends the stream", "[xds]") {
  const auto registry = Must(OpenRegistry("memory"));
  const XdsServer server = Must(XdsServer::Start(registry, {.max_request_bytes = 2000}));
  AdsClient client(server.port());
  client.Want(kAssignmentType, {Repeat("n", 3000)});
  CHECK(Contains(client.Next(), "ended 8: Received message larger than max"));
}

struct Greedy : Fleet {
  Greedy() {
    LaunchReady();
    running.emplace(AdsClient::Connect(xds_port, 3)).Want(kAssignmentType, {"greeter"});
    REQUIRE(running->Next() == "greeter[]");
  }

  void CheckOthersAreServed() {
    AdsClient fresh(AdsClient::Connect(xds_port, 4));
    fresh.Want(kAssignmentType, {"other"});
    CHECK(fresh.Next() == "other[]");
    const std::string address = Add("a", "1", {}).address;
    CHECK(running->Next() == Cat("greeter[", address, "]"));
  }

  std::optional<AdsClient> running;
};

TEST_CASE_METHOD(Greedy, "one address that asks for 5000 names keeps what it had", "[crowd]") {
  const auto connection = AdsClient::Connect(xds_port, 2);
  std::list<AdsClient> streams;
  for (int stream = 0; stream < 5; ++stream) {
    Lines names{"greeter"};
    for (int i = 1; i < 1000; ++i) names.push_back(Cat("s", stream, "-", i));
    streams.emplace_back(connection).Want(kAssignmentType, names);
    CHECK_FALSE(streams.back().Next().starts_with("ended"));
  }
  CHECK(HasMetric("podreg_xds_refused_names_total 4000"));
  AdsClient further(connection);
  CHECK(Contains(CauseFor(further, {}, "x"), "127.0.0.2 is at the limit of 1000 names"));
  CheckOthersAreServed();
  CHECK(Eventually([&] { return Contains(streams.front().Next(), "greeter[127"); }));
}

TEST_CASE_METHOD(Greedy, "only loopback may open 2000 streams", "[crowd]") {
  const int from = GENERATE(1, 2);
  const auto connection = AdsClient::Connect(xds_port, from);
  std::list<AdsClient> streams;
  std::map<std::string, int> answers;
  for (int i = 0; i < 2000; ++i) {
    streams.emplace_back(connection).Want(kAssignmentType, {"s"});
    ++answers[streams.back().Next()];
  }
  CHECK(answers["s[]"] == (from == 1 ? 2000 : 500));
  CHECK(answers["ended 8: 127.0.0.2 is at the limit of 500 streams for one address"] ==
        2000 - answers["s[]"]);
  CHECK(HasMetric(Cat("podreg_xds_refused_streams_total ", 2000 - answers["s[]"])));
  CheckOthersAreServed();
}

TEST_CASE_METHOD(WithDaemon, "an address has only so many connections and event streams", "[xds]") {
  LaunchReady({"--max-per-address", "2"});
  std::list<internal::Descriptor> open;
  for (int i = 0; i < 4; ++i) open.emplace_back(Dial(xds_port, 2));
  const auto answer = [&](int from) {
    AdsClient client(AdsClient::Connect(xds_port, from));
    client.Want(kAssignmentType, {"s"});
    return client.Next();
  };
  CHECK(answer(2) == "ended 8: 127.0.0.2 is at the limit of 4 connections for one address");
  CHECK(answer(3) == "s[]");
  CHECK(HasMetric("podreg_xds_refused_connections_total 1"));
  open.clear();
  CHECK(Eventually([&] { return answer(2) == "s[]"; }));

  const auto streams = [&](int from) {
    SendAll(open.emplace_back(Dial(http_port, from)).get(), "GET /v1/watch HTTP/1.0\r\n\r\n");
    return Contains(ReadUntil(open.back().get(), "\r\n"), " 200 ");
  };
  for (const int from : {2, 2, 3, 1, 1, 1}) CHECK(streams(from));
  CHECK_FALSE(streams(2));
  CHECK(Contains(ReadUntil(open.back().get(), "}"), "127.0.0.2 is at the limit of 2 streams"));
  CHECK(HasMetric("podreg_http_refused_requests_total 1"));
}

TEST_CASE("a server that drains lets its clients go one by one", "[xds]") {
  const XdsServer server = Must(XdsServer::Start(Must(OpenRegistry("memory")), {.address = ":0"}));
  std::list<AdsClient> clients;
  for (const int from : {2, 3}) {
    clients.emplace_back(AdsClient::Connect(server.port(), from)).Want(kAssignmentType, {"s"});
    CHECK(clients.back().Next() == "s[]");
  }
  const std::jthread draining([&] { server.Drain(5s); });
  CHECK(clients.front().Next().starts_with("ended 14"));
  CHECK(internal::Descriptor(Dial(server.port())).get() < 0);
  clients.back().Want(kAssignmentType, {"s", "t"});
  CHECK(clients.back().Next() == "t[]");
  CHECK(clients.back().Next().starts_with("ended 14"));
}

}  // namespace
}  // namespace podreg::test
