// Stock gRPC clients over a plain Deployment and Service, whose slices the real controller makes.
//
// A slice refuses loopback addresses, so the case runs in a network namespace of its own. That has
// no way out, and there 192.0.2.0/24 is on the loopback interface.
#include <arpa/inet.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cstring>
#include <filesystem>
#include <list>

#include "client/base/file.h"
#include "podreg/grpc/xds_server.h"
#include "test/cluster/workloads.h"

namespace podreg::test {
namespace {

// Answers any call with a GreetReply that holds its name. It knows nothing of podreg.
class PlainServer final : grpc::CallbackGenericService {
 public:
  PlainServer(const std::string& name, const std::string& address)
      : reply_("\n" + std::string(1, static_cast<char>(name.size())) + name) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("cannot listen on " + address);
  }

 private:
  struct Call final : grpc::ServerGenericBidiReactor {
    explicit Call(const grpc::Slice& text) : reply(&text, 1) {
      StartWriteAndFinish(&reply, {}, grpc::Status::OK);
    }
    void OnDone() override { delete this; }

    grpc::ByteBuffer reply;
  };

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
    return new Call(reply_);
  }

  const grpc::Slice reply_;
  std::unique_ptr<grpc::Server> server_;
};

struct OwnNetwork {
  OwnNetwork() {
    const internal::Descriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const auto call = [&](unsigned long operation, const char* interface, ifreq request) {
      std::strncpy(request.ifr_name, interface, IFNAMSIZ - 1);
      if (ioctl(control.get(), operation, &request) != 0)
        throw std::runtime_error(
            Cat("cannot set up ", interface, ": ", internal::ErrnoText(errno)));
      return request;
    };
    ifreq request = call(SIOCGIFFLAGS, "lo", {});
    // Only in a new namespace is it down.
    if ((request.ifr_flags & IFF_UP) != 0) throw std::runtime_error("run this under unshare -rn");
    request.ifr_flags = IFF_UP;
    call(SIOCSIFFLAGS, "lo", request);
    // The mask of its class covers the rest of 192.0.2.0/24.
    sockaddr_in address{};
    address.sin_family = AF_INET;
    inet_pton(AF_INET, "192.0.2.1", &address.sin_addr);
    std::memcpy(&request.ifr_addr, &address, sizeof address);
    call(SIOCSIFADDR, "lo:pods", request);
  }
};

struct PlainFleet : OwnNetwork, Workloads {
  const int xds_port = FreePort();
  const int http_port = FreePort();
  std::list<PlainServer> servers;
  // By the names that their servers answer with.
  Strings pods;

  // Its servers are called as their zone, and a digit.
  void DeployIn(const std::string& zone, int replicas) {
    cluster.Call("POST", "/api/v1/nodes",
                 Cat(R"({"metadata":{"name":")", zone,
                     R"(","labels":{"topology.kubernetes.io/zone":")", zone, "\"}}}"));
    const std::string labels = Cat(R"({"app":"web","site":")", zone, "\"}");
    cluster.Call("POST", DeploymentPath(),
                 Cat(R"({"metadata":{"name":")", zone, R"("},"spec":{"replicas":)", replicas,
                     R"(,"selector":{"matchLabels":)", labels,
                     R"(},"template":{"metadata":{"labels":)", labels, R"(},"spec":{"nodeName":")",
                     zone, R"(","containers":[{"name":"app","image":"none"}]}}}})"));
    std::string list;
    Await("the deployment's pods", [&] {
      list = cluster.Call("GET", space.Path("pods?labelSelector=site%3D" + zone));
      return !JsonAt(list, Cat("items/", replicas - 1)).empty();
    });
    for (int i = 0; i < replicas; ++i) {
      const std::string name = Cat(zone, i + 1);
      const std::string ip = Cat("192.0.2.", servers.size() + 1);
      servers.emplace_back(name, ip + ":8080");
      pods[name] = JsonAt(list, Cat("items/", i, "/metadata/name"));
      space.StartPod(pods[name], ip);
    }
  }

  Process Client(const std::string& zone) const {
    return Process(
        {BuiltProgram("greeter_client"), "xds:///web", "--own-bootstrap"},
        {.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", xds_port), zone)}}});
  }

  std::string Get(const std::string& path) const {
    return Fetch({.url = Cat("http://127.0.0.1:", http_port, path)}).body;
  }

  // Whether the client comes to send exactly 20 of its latest calls to each of `names`.
  static bool TakesTurns(const Process& client, const Lines& names) {
    const auto calls = static_cast<long>(20 * names.size());
    return Eventually([&] {
      const Lines all = client.lines();
      return std::ssize(all) >= calls && std::ranges::all_of(names, [&](const std::string& name) {
               return std::count(all.end() - calls, all.end(), name) == 20;
             });
    });
  }
};

TEST_CASE_METHOD(PlainFleet, "in a network of its own, gRPC balances over a plain Service",
                 "[.][own-network]") {
  space.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])");
  AddService("web");
  DeployIn("a", 3);
  DeployIn("b", 3);
  Process daemon({BuiltProgram("podregd"), "--backend", "services", "--kubeconfig",
                  space.kubeconfig(), "--xds", Cat("127.0.0.1:", xds_port), "--http",
                  Cat("127.0.0.1:", http_port)});
  Await("every node", [&] {
    const std::string web = Get("/v1/services/web");
    return !web.empty() && !JsonAt(web, "0/nodes/5").empty();
  });
  const Process anywhere = Client("");
  const Process in_a = Client("a");
  CHECK(TakesTurns(anywhere, {"a1", "a2", "a3", "b1", "b2", "b3"}));
  CHECK(TakesTurns(in_a, {"a1", "a2", "a3"}));
  // Until it has a connection in its own zone, it takes any.
  const std::string since_near = in_a.out().substr(in_a.out().find("a1"));
  for (const char* far : {"b1", "b2", "b3"}) CHECK(!Contains(since_near, far));

  space.SetReady(pods["a1"], false);
  for (const char* pod : {"a2", "a3"}) space.DeletePod(pods[pod], true);
  CHECK(TakesTurns(in_a, {"b1", "b2", "b3"}));
  CHECK(TakesTurns(anywhere, {"b1", "b2", "b3"}));

  const std::string not_live = Get("/v1/not-live");
  CHECK(Contains(not_live, "192.0.2.1 is not ready"));
  CHECK(Contains(not_live, "192.0.2.2 is terminating"));
  CHECK(!Contains(Get("/v1/prometheus"), "192.0.2.1:"));
  const std::string running = Get("/v1/prometheus?include_not_ready=true");
  CHECK(Contains(running, "192.0.2.1:"));
  CHECK(!Contains(running, "192.0.2.2:"));
  CHECK(Contains(MustRun({BuiltProgram("services")}, {.env = {{"KUBECONFIG", space.kubeconfig()}}}),
                 Cat("192.0.2.4:8080/http on pod ", pods["b1"], "\n")));

  const auto through_daemon = [&](const char* command) {
    return MustRun({BuiltProgram("podreg"), "--daemon", Cat("http://127.0.0.1:", http_port),
                    command, "web", "-o", "json"});
  };
  CHECK(through_daemon("get") ==
        MustRun(Podreg({"--backend", "services", "get", "web", "-o", "json"})));
  CHECK(Contains(through_daemon("explain"), "192.0.2.1 is not ready"));

  // As with kube-proxy, endpoints that are terminating but serving are the last resort.
  for (const char* pod : {"b1", "b2", "b3"}) space.SetReady(pods[pod], false);
  CHECK(TakesTurns(anywhere, {"a2", "a3"}));
  space.SetReady(pods["a1"], true);
  CHECK(TakesTurns(in_a, {"a1"}));
  for (const Process* client : {&anywhere, &in_a}) CHECK(!Contains(client->out(), "failed"));

  // A caller comes from the address that it dials.
  space.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])", "", true);
  const std::string port = Cat(":", FreePort());
  std::optional<Process> for_all;
  const auto serve_all = [&](const char* callers) {
    for_all
        .emplace(Argv{BuiltProgram("podregd"), "--backend", "services", "--kubeconfig",
                      space.kubeconfig(), "-A", "--callers", callers, "--xds", port, "--http",
                      "127.0.0.1:0"})
        .AwaitOutput("HTTP on");
  };
  serve_all("any");
  const auto caller = [&](const std::string& host, const std::string& own_namespace) {
    return Process(
        {BuiltProgram("greeter_client"), "xds:///web", "--own-bootstrap"},
        {.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(host + port, "", own_namespace)}}});
  };
  CHECK(TakesTurns(caller("192.0.2.99", space.name()), {"a1"}));
  for (const char* loopback : {"127.0.0.1", "[::1]"})
    CHECK(TakesTurns(caller(loopback, ""), {"a1"}));
  Process unknown = caller("192.0.2.99", "");
  unknown.AwaitOutput("failed with code 14");
  CHECK(Contains(unknown.err(), "set node.metadata.namespace"));

  space.Grant("", "pods", R"(["list","watch"])", "", true);
  serve_all("enforce");
  CHECK(TakesTurns(caller("192.0.2.1", ""), {"a1"}));
}

TEST_CASE("a stock client gets balancing by call and zone preference over a plain Service",
          "[steering]") {
  if (const Outcome probe = Run({"unshare", "-rn", "true"}); probe.code != 0) {
    return LacksPrivilege("this machine gives no user and network namespace: " + probe.err);
  }
  Process inside(
      {"unshare", "-rn", std::filesystem::read_symlink("/proc/self/exe"), "[own-network]"});
  // Its own waits are bounded, and together they may take longer than one.
  Eventually([&] { return !inside.Running(); }, 5min);
  INFO(inside.out() << inside.err());
  CHECK(inside.Wait() == 0);
  CHECK(Contains(inside.out(), "All tests passed"));
}

}  // namespace
}  // namespace podreg::test
