// Two teams and one podregd, which they reach through its Service.
#include <set>

#include "absl/cleanup/cleanup.h"
#include "test/node/node.h"

namespace podreg::test {
namespace {

constexpr const char* kPodregd = "podregd.podreg";

std::string Server(const std::string& version) {
  return Cat("terminationGracePeriodSeconds: 1, containers: [",
             OnNode::Container("app", Cat("exec greeter_server ", version, " 0.0.0.0 50051")), "]");
}

std::string Idle() {
  return Cat("terminationGracePeriodSeconds: 1, containers: [",
             OnNode::Container("app", "exec sleep inf"), "]");
}

// The status line and the body.
std::string GetFrom(const std::string& space, const std::string& pod, const std::string& path) {
  return Shell(Cat("kubectl -n ", space, " exec ", pod, " -- sh -c 'wget -S -O - ", kPodregd,
                   ":18080", path, " 2>&1; true'"));
}

bool ComesToGet(const Process& log, const std::set<std::string>& replies) {
  constexpr long kCalls = 200;
  const size_t before = log.lines().size();
  Lines lines;
  const bool got = Eventually([&] {
    std::this_thread::sleep_for(100ms);
    lines = log.lines();
    std::erase_if(lines,
                  [](const std::string& line) { return line.starts_with("failed with code"); });
    return log.lines().size() >= before + kCalls && lines.size() >= kCalls &&
           std::all_of(lines.end() - kCalls, lines.end(),
                       [&](const auto& line) {
                         return std::ranges::any_of(
                             replies, [&](const auto& reply) { return Contains(line, reply); });
                       }) &&
           std::set(lines.end() - kCalls, lines.end()).size() == replies.size();
  });
  UNSCOPED_INFO((lines.empty() ? "" : lines.back()));
  return got;
}

TEST_CASE("a shared podregd shows each team its own, and what is opened to it") {
  const OnNode shop;
  const OnNode billing;
  const absl::Cleanup remove = [] {
    Run(Inside({"kubectl", "delete", "namespace", "podreg", "monitoring", "--wait=false"}));
    Run(Inside({"kubectl", "label", "node", "node", "topology.kubernetes.io/zone-"}));
  };
  Shell(
      "kubectl label node node topology.kubernetes.io/zone=a\n"
      "kubectl apply -k docs/deploy-all-namespaces\n"
      "kubectl create namespace monitoring");
  shop.AddPod("near", Server("near"));
  shop.AddPod("far", Server("far"));
  shop.Kubectl({"label", "pod", "far", "topology.kubernetes.io/zone=b"});
  billing.AddPod("theirs", Server("theirs"));
  shop.AddPod("orders", Idle());
  shop.AddPod("host", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, " + Idle());
  Shell(
      "kubectl -n podreg rollout status deployment/podregd\n"
      "kubectl -n monitoring run prometheus --image=greeter:1 "
      "--overrides='{\"spec\":{\"terminationGracePeriodSeconds\":1}}'");
  for (const OnNode* team : {&shop, &billing})
    team->Kubectl({"wait", "--for=condition=Ready", "pods", "--all"});
  Await("every server", [&] {
    const std::string own = GetFrom(shop.space, "orders", "/v1/services");
    return Contains(own, R"("near")") && Contains(own, R"("far")") &&
           !billing.Address("greeter").empty();
  });

  // They call at once, before the kubelet has reported their address.
  const std::string foreign = Cat("greeter(namespace=", billing.space, ")");
  shop.Apply(
      Cat("{apiVersion: v1, kind: Pod, metadata: {name: clients}, spec: "
          "{terminationGracePeriodSeconds: 1, containers: [",
          StockClientOf("xds", "greeter", kPodregd), ", ", ReaderOf("reader", "greeter", kPodregd),
          ", ", StockClientOf("xds-out", foreign, kPodregd), ", ",
          ReaderOf("reader-out", foreign, kPodregd), "]}}"));
  shop.Kubectl({"wait", "--for=condition=Ready", "pod/clients"});
  std::map<std::string, Process> logs;
  for (const char* name : {"xds", "reader", "xds-out", "reader-out"})
    logs.try_emplace(name,
                     Inside({"kubectl", "-n", shop.space, "logs", "clients", "-f", "-c", name}));
  const auto check_calls = [&](const std::string& suffix, const std::set<std::string>& replies) {
    for (const char* kind : {"xds", "reader"}) {
      INFO(kind << suffix);
      CHECK(ComesToGet(logs.at(kind + suffix), replies));
    }
  };
  check_calls("", {"near at", "far at"});
  check_calls("-out", {"annotation podreg/callers"});

  // Whichever replica answers has the other's counts too.
  const std::string top = Shell(
      Cat("kubectl -n ", shop.space,
          " exec orders -- podreg top greeter --window 3s --daemon http://", kPodregd, ":18080"));
  INFO(top);
  CHECK(Contains(top, " calls, 0 failed in the "));
  CHECK_FALSE(Contains(top, "Incomplete"));
  const std::string counts = Shell(Cat("kubectl -n ", shop.space, " exec orders -- wget -qO - ",
                                       kPodregd, ":18080/v1/calls/greeter"));
  CHECK(JsonAt(counts, "replicas/1/pod").starts_with("podregd-"));

  CHECK_FALSE(Contains(GetFrom(shop.space, "orders", "/v1/services"), "theirs"));
  CHECK(Contains(GetFrom(shop.space, "orders", "/v1/services/greeter?namespace=" + billing.space),
                 "403 Forbidden"));
  CHECK(Contains(GetFrom(shop.space, "host", "/readyz"), "200 OK"));
  CHECK(Contains(GetFrom(shop.space, "host", "/v1/services"), "403 Forbidden"));
  Shell("kubectl -n monitoring wait --for=condition=Ready pod/prometheus");
  CHECK(Contains(GetFrom("monitoring", "prometheus", "/v1/prometheus"), "theirs"));
  CHECK(Contains(Shell(Cat("kubectl -n ", shop.space,
                           " exec orders -- podreg register payments --address :80 ",
                           "--service-meta podreg.share=100 2>&1 || true")),
                 R"(may not register "payments")"));

  Shell(Cat("podreg -n ", billing.space, " policy greeter callers=", shop.space));
  Shell(Cat("podreg -n ", shop.space, " policy greeter zones=balanced"));
  check_calls("-out", {"theirs at"});
  check_calls("", {"near at"});
  Shell(Cat("podreg -n ", billing.space, " policy greeter callers-"));
  check_calls("-out", {"annotation podreg/callers"});

  // A drain gets one replica, and has to wait for the other.
  Shell("kubectl cordon node");
  const std::string drained = Shell(
      "kubectl drain node --pod-selector app=podregd --timeout 3s 2>&1 || true; kubectl uncordon "
      "node");
  CHECK(Contains(drained, "would violate the pod's disruption budget"));
  CHECK(LinesOf(Shell("kubectl -n podreg get pods -o jsonpath='{range "
                      ".items[*]}{.metadata.deletionTimestamp}{\"\\n\"}{end}'"))
            .size() == 1);
  check_calls("", {"near at"});
  for (const char* kind : {"xds", "reader"}) {
    std::printf("%s: %zu calls\n", kind, logs.at(kind).lines().size());
    CHECK_FALSE(Contains(logs.at(kind).out(), "failed with code"));
  }
}

// The node's own pods have only IPv4, so these are played, at addresses that the node is given.
TEST_CASE_METHOD(OnNode, "the examples call each other over IPv6, and podregd knows them there") {
  Shell("ip address add 2001:db8::2/128 dev lo; ip address add 2001:db8::3/128 dev lo");
  for (const auto& [pod, ips] :
       std::map<std::string, std::string>{{"client", R"({"ip":"192.0.2.77"},{"ip":"2001:db8::2"})"},
                                          {"server", R"({"ip":"2001:db8::3"})"}}) {
    AddPod(pod, "schedulerName: none, " + Idle());
    Kubectl(
        {"patch", "pod", pod, "--subresource=status", "--type=merge", "-p",
         Cat(R"({"status":{"phase":"Running","podIP":")", JsonAt(Cat("[", ips, "]"), "0/ip"),
             R"(","podIPs":[)", ips, R"(],"conditions":[{"type":"Ready","status":"True"}]}})")});
  }
  for (const char* program : {"podregd", "greeter_server", "greeter_client"})
    std::filesystem::copy(BuiltProgram(program), internal::Env("STATE") + "/bin");
  const std::string env = Cat("export POD_NAMESPACE=", space, " POD_NAME=server; ");
  const auto on_node = [&](const std::string& command) {
    return Inside({"sh", "-c", Cat(env, "exec ", command)});
  };
  const Process podregd(on_node("env -u POD_NAME podregd -A --xds :28000 --http :28080"));
  const Process server(on_node("greeter_server six 0.0.0.0 50051"));
  Await("the server", [&] { return Address("greeter") == "[2001:db8::3]:50051"; });
  Await("podregd", [&] {
    return Contains(Shell("curl -s 'http://[2001:db8::2]:28080/v1/services' || true"),
                    "2001:db8::3");
  });
  const std::string bootstrap =
      R"('{"xds_servers": [{"server_uri": "[2001:db8::2]:28000", "channel_creds": [{"type": "insecure"}], "server_features": ["xds_v3"]}]}')";
  for (const std::string& client :
       Lines{"PODREG_DAEMON='http://[2001:db8::2]:28080' timeout 30 greeter_client",
             Cat("GRPC_XDS_BOOTSTRAP_CONFIG=", bootstrap,
                 " timeout 30 greeter_client xds:///greeter --own-bootstrap")}) {
    CHECK(Shell(Cat(env, client, " | head -n 100 | sort -u")) == "six at 0.0.0.0\n");
  }
}

}  // namespace
}  // namespace podreg::test
