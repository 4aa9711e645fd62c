// The xDS server among crowds of clients, and clients that misbehave.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <future>

#include "absl/base/config.h"
#include "podreg/grpc/xds_server.h"
#include "podreg/registry/memory.h"
#include "registry/plugins/grpc/listener.h"
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"

namespace podreg::test {
namespace {

using internal::Descriptor;

bool Serves(const std::string& target) {
  AdsClient client(target);
  client.Want(kAssignmentType, {"s"});
  return client.Next() == "s[]";
}

bool Serves(int port) { return Serves(Cat("ipv4:127.0.0.1:", port)); }

bool Refuses(int port, const std::string& reason) {
  AdsClient client(port);
  client.Want(kAssignmentType, {"s"});
  const std::string told = client.Next();
  return told.starts_with("ended 8: ") && Contains(told, reason);
}

bool HasIpv6Loopback() { return Contains(ReadFile("/proc/net/if_inet6"), Repeat("0", 31) + "1"); }

// From now on, this thread finds what it would on a kernel without IPv6.
bool LoseIpv6() {
  std::array<sock_filter, 6> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_INET6, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
         socket(AF_INET6, SOCK_STREAM, 0) < 0;
}

// Returns the limit that it had.
rlim_t LimitDescriptors(pid_t process, rlim_t count) {
  rlimit before{};
  REQUIRE(prlimit(process, RLIMIT_NOFILE, nullptr, &before) == 0);
  const rlimit after{count, before.rlim_max};
  REQUIRE(prlimit(process, RLIMIT_NOFILE, &after, nullptr) == 0);
  return before.rlim_cur;
}

std::string BigEndian(size_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

// What a client sends to follow "s", with HTTP/2's windows so wide that only TCP holds back.
std::string OpeningWithWideWindows() {
  const auto frame = [](char type, char flags, size_t stream, const std::string& payload) {
    return BigEndian(payload.size(), 3) + type + flags + BigEndian(stream, 4) + payload;
  };
  std::string headers;
  for (const auto& [name, value] : Strings{{":authority", "xds"},
                                           {":method", "POST"},
                                           {":path", kAdsPath},
                                           {":scheme", "http"},
                                           {"content-type", "application/grpc"},
                                           {"te", "trailers"}}) {
    headers += Cat(BigEndian(name.size(), 2), name, BigEndian(value.size(), 1), value);
  }
  xds::DiscoveryRequest request;
  request.set_type_url(kAssignmentType);
  request.add_resource_names("s");
  const std::string window = BigEndian(1 << 30, 4);
  const std::string settings = frame(4, 0, 0, BigEndian(4, 2) + window);
  const std::string window_update = frame(8, 0, 0, window);
  return Cat("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", settings, window_update, frame(1, 4, 1, headers),
             frame(0, 0, 1, BigEndian(request.ByteSizeLong(), 5) + request.SerializeAsString()));
}

struct InMemory {
  MemoryCluster pods;
  std::shared_ptr<Registry> registry = Must(pods.AddPod("a"));
  size_t changes = 0;

  // Gives "s" a thousand nodes, which take 20 KB, and returns the address that is new among them.
  std::string Change() {
    Service service{.name = "s", .version = "1"};
    const std::string fresh = Cat("127.0.0.3:", ++changes);
    service.nodes.push_back({.id = "fresh", .address = fresh});
    for (int port = 1; port < 1000; ++port) {
      service.nodes.push_back({.id = Cat(port), .address = Cat("127.0.0.2:", port)});
    }
    Must(registry->Register(service));
    return fresh + "]";
  }
};

TEST_CASE_METHOD(InMemory, "an address with no host is every family", "[xds]") {
  const XdsServer server =
      Must(XdsServer::Start(registry, {.address = GENERATE(":0", "[::]:0", "0.0.0.0:0")}));
  CHECK(Serves(server.port()));
  CHECK(Serves(Cat("ipv6:[::1]:", server.port())) == HasIpv6Loopback());
  CHECK(Fails(XdsServer::Start(registry, {.address = Cat(":", server.port())}), Code::kUnavailable,
              "already in use"));
  server.Stop();
  CHECK(Descriptor(Dial(server.port())).get() < 0);
}

TEST_CASE("an address with no host is IPv4 where there is no IPv6", "[xds]") {
  auto listening = std::async(std::launch::async, [] {
    return LoseIpv6() ? internal::Listen(":0") : absl::InternalError("seccomp has no effect");
  });
  const internal::Listener listener = Must(listening.get());
  CHECK(Descriptor(Dial(listener.port)).get() >= 0);
}

TEST_CASE_METHOD(InMemory, "the xDS server listens on names and Unix sockets too", "[xds]") {
  const TempDir directory;
  for (const std::string& address : {"unix:" + directory / "1", "unix-abstract:" + directory / "2",
                                     Cat("localhost:", FreePort())}) {
    INFO(address);
    const XdsServer server = Must(XdsServer::Start(registry, {.address = address}));
    CHECK(Serves(address.starts_with("unix") ? address : Cat("ipv4:127.0.0.1:", server.port())));
  }
  CHECK(Fails(XdsServer::Start(registry, {.address = "unix-abstract:" + Repeat("n", 108)}),
              Code::kUnavailable, "too long"));
  CHECK(Fails(XdsServer::Start(registry, {.stall_timeout = 0s}), Code::kInvalidArgument));
}

TEST_CASE_METHOD(InMemory, "silent connections count, and others get in once they leave", "[xds]") {
  const LogCapture log;
  const XdsServer server = Must(
      XdsServer::Start(registry, {.reserved_descriptors = std::numeric_limits<size_t>::max()}));
  AdsClient early(server.port());
  early.Want(kAssignmentType, {"s"});
  CHECK(early.Next() == "s[]");
  std::list<Descriptor> silent;
  for (int i = 0; i < 7; ++i) silent.emplace_back(Dial(server.port()));
  CHECK(Eventually(
      [&] { return Refuses(server.port(), "at its limit of 8 connections, as it may"); }));
  CHECK(server.stats().refused_connections > 0);
  CHECK(log.Count("refusing xDS clients: this server is at its limit of 8") > 0);
  silent.clear();
  CHECK(Eventually([&] { return Serves(server.port()); }));
  const std::string fresh = Change();
  CHECK(early.Next().ends_with(fresh));
}

TEST_CASE_METHOD(InMemory, "connections are limited also where descriptors abound", "[xds]") {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = LimitDescriptors(0, limit.rlim_max);
  const XdsServer server = Must(XdsServer::Start(registry, {.max_streams = 1}));
  std::list<Descriptor> silent;
  for (int i = 0; i < 1001; ++i) silent.emplace_back(Dial(server.port()));
  CHECK(Eventually([&] {
    return Refuses(server.port(), "1001 connections, 1000 more than its limit of streams");
  }));
  LimitDescriptors(0, before);
}

TEST_CASE_METHOD(WithDaemon, "a crowd of xDS clients leaves podregd its probes", "[xds]") {
  LaunchReady();
  LimitDescriptors(daemon->pid(), 128);
  std::list<Descriptor> crowd;
  for (int i = 0; i < 200; ++i) crowd.emplace_back(Dial(xds_port));
  // Those that were refused never leave, and must not keep others from hearing why.
  CHECK(Eventually([&] { return Refuses(xds_port, "it may open 128 files"); }));
  // A new thread has to make a new connection.
  CHECK(std::async(std::launch::async, [&] { return Get("/healthz").code; }).get() == 200);
  crowd.clear();
  CHECK(Eventually([&] { return Serves(xds_port); }));
}

// UBSan, which comes with ASan here, needs a free descriptor to check an object's type.
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
TEST_CASE_METHOD(WithDaemon, "xDS listens again after podregd ran out of descriptors", "[xds]") {
  LaunchReady();
  const rlim_t before = LimitDescriptors(daemon->pid(), 3);
  const Descriptor waiting(Dial(xds_port));
  daemon->AwaitOutput("cannot accept xDS clients for now");
  LimitDescriptors(daemon->pid(), before);
  CHECK(Serves(xds_port));
}
#endif

TEST_CASE_METHOD(InMemory, "a client that stops reading is sent no more, and then the latest",
                 "[xds]") {
  const XdsServer server = Must(XdsServer::Start(registry, {.stall_timeout = Duration::max()}));
  AdsClient reading(server.port());
  AdsClient paused(server.port());
  for (AdsClient* client : {&reading, &paused}) {
    client->Want(kAssignmentType, {"s"});
    CHECK(client->Next() == "s[]");
  }
  std::string fresh;
  while (changes < 20) {
    fresh = Change();
    REQUIRE(reading.Next().ends_with(fresh));
  }
  int responses = 1;
  while (!paused.Next().ends_with(fresh)) REQUIRE(++responses < 10);
}

TEST_CASE_METHOD(InMemory, "a client that stops reading is dropped, and no other", "[xds]") {
  const LogCapture log;
  const XdsServer server = Must(XdsServer::Start(registry, {.stall_timeout = 3s}));
  AdsClient reading(server.port());
  AdsClient idle(server.port());
  AdsClient deaf_stream(server.port());
  idle.Want(kAssignmentType, {"t"});
  CHECK(idle.Next() == "t[]");
  for (AdsClient* client : {&reading, &deaf_stream}) {
    client->Want(kAssignmentType, {"s"});
    CHECK(client->Next() == "s[]");
  }
  const Descriptor deaf_socket(Dial(server.port()));
  REQUIRE(SendAll(deaf_socket.get(), OpeningWithWideWindows()));
  Await("every stream", [&] { return server.stats().clients == 4; });

  Await("two to be dropped", [&] {
    const std::string fresh = Change();
    REQUIRE(reading.Next().ends_with(fresh));
    return server.stats().clients == 2;
  });
  CHECK(Eventually([&] { return log.Count("dropping the xDS client \"tester\"") == 1; }));
  CHECK(Eventually([&] { return deaf_stream.Next().starts_with("ended 1:"); }));
  CHECK(Eventually([&] { return !SendAll(deaf_socket.get(), std::string(1, 0)); }));
  idle.Want(kAssignmentType, {"t", "u"});
  CHECK(idle.Next() == "u[]");
}

TEST_CASE("a connection with no stream is closed, and one with a stream is not", "[crowd]") {
  const auto registry = Must(OpenRegistry("memory"));
  const XdsServer server = Must(XdsServer::Start(registry));
  AdsClient busy(server.port());
  busy.Want(kListenerType, {"a"});
  CHECK(busy.Next() == "a");
  const auto idle = grpc::CreateChannel(Cat("ipv4:127.0.0.1:", server.port()),
                                        grpc::InsecureChannelCredentials());
  const auto limit = std::chrono::system_clock::now() + 1min;
  REQUIRE(idle->WaitForConnected(limit));
  CHECK(idle->WaitForStateChange(GRPC_CHANNEL_READY, limit));
  busy.Want(kListenerType, {"a", "b"});
  CHECK(busy.Next() == "a b");
}

}  // namespace
}  // namespace podreg::test
