// The upgrade in docs/changes.md, run as it is written, from release 0.2's own programs and
// manifests.
#include <set>

#include "test/node/node.h"

namespace podreg::test {
namespace {

// The new podregd has the name that the manifests give it. The old one is "podregd:old".
void InstallTheOldRelease() {
  const std::string old = internal::Env("PODREG_TEST_OLD_RELEASE");
  REQUIRE_FALSE(old.empty());
  const std::string script = SourcePath(".dev/node.sh");
  LoadImages();
  MustRun({script, "image", "greeter:1", old + "/build/podreg", old + "/build/bin/greeter_server",
           old + "/build/bin/greeter_client"});
  MustRun({script, "image", "podregd:old", old + "/build/podregd"},
          {.env = {{"ENTRYPOINT", "podregd"}}});
  std::filesystem::copy(old + "/docs", internal::Env("STATE") + "/old",
                        std::filesystem::copy_options::recursive);
  Shell(R"sh(
    old_base() { kubectl kustomize ../old/$1 | sed 's/image: podregd:.*/image: podregd:old/'; }
    kubectl create namespace shop
    kubectl create namespace billing
    old_base deploy-all-namespaces | kubectl apply -f -
    kubectl -n shop apply -f ../old/deploy/rbac.yaml
    old_base deploy | kubectl -n billing apply -f -
    kubectl -n billing create role audit-podreg --verb=list --resource=services
    kubectl -n billing create rolebinding audit --role=audit-podreg --group=auditors
    kubectl -n billing create serviceaccount own
    kubectl -n billing create rolebinding own --role=podreg --serviceaccount=billing:own
    kubectl -n shop apply -f ../old/examples/greeter.yaml -f ../old/examples/greeter-canary.yaml
    sed 's/serviceAccountName: podreg/serviceAccountName: own/' ../old/examples/greeter.yaml | kubectl -n billing apply -f -)sh");
}

void AwaitDeployments() {
  Shell(
      "for space in podreg shop billing; do kubectl -n $space rollout status deployment "
      "--timeout=100s; done");
}

// As a pod of the account, again and again: a line with the codes for its own pod and for another.
Argv Patching(const std::string& space, const std::string& account) {
  Shell(Cat("for pod in prober victim; do kubectl -n ", space,
            R"( run $pod --image=greeter:1 --overrides='{"spec":{"serviceAccountName":")", account,
            "\"}}'; done"));
  return Inside({"sh", "-ec", R"sh(
    token=$(kubectl -n $0 create token $1 --bound-object-kind=Pod --bound-object-name=prober)
    pods=https://192.0.2.1:6443/api/v1/namespaces/$0/pods
    for round in $(seq 20000); do
      curl -s --cacert /mnt/tls.crt -X PATCH -H "Authorization: Bearer $token" -H 'Content-Type: application/merge-patch+json' \
        -d '{"metadata":{"labels":{"micro":"service"}}}' -w '%{http_code} ' \
        -o /dev/null "$pods/prober?dryRun=All" -o /dev/null "$pods/victim?dryRun=All"
      echo; sleep .02
    done)sh",
                 space, account});
}

TEST_CASE("the upgrade from 0.2 fails no call, and never lets a pod patch another", "[upgrade]") {
  InstallTheOldRelease();
  AwaitDeployments();
  const std::string foreign = "greeter(namespace=billing)";
  const auto add_clients = [](const std::string& space, const std::string& containers) {
    Shell(Cat("kubectl -n ", space, " apply -f -; kubectl -n ", space,
              " wait --for=condition=Ready pod/clients"),
          Cat("---\n{apiVersion: v1, kind: Pod, metadata: {name: clients}, spec: "
              "{serviceAccountName: podreg-reader, containers: [",
              containers, "]}}"));
  };
  add_clients("shop", Cat("{name: direct, image: 'greeter:1', command: [greeter_client]}, ",
                          ReaderOf("reader", "greeter", "podregd.podreg"), ", ",
                          StockClientOf("xds", "greeter", "podregd.podreg"), ", ",
                          StockClientOf("xds-out", foreign, "podregd.podreg")));
  add_clients("billing", StockClientOf("xds", "greeter", "podregd"));
  std::map<std::string, Process> logs;
  for (const auto& [space, name] : std::multimap<std::string, std::string>{{"shop", "direct"},
                                                                           {"shop", "reader"},
                                                                           {"shop", "xds"},
                                                                           {"shop", "xds-out"},
                                                                           {"billing", "xds"}}) {
    logs.try_emplace(Cat(space, "/", name), Inside({"kubectl", "-n", space, "logs", "clients", "-f",
                                                    "--timestamps", "-c", name}))
        .first->second.AwaitOutput(" at ");
  }
  std::array probers{Process(Patching("shop", "podreg")), Process(Patching("billing", "own"))};
  for (Process& prober : probers) prober.AwaitOutput("200 403");

  Lines printed;
  for (const std::string& block : Blocks("docs/changes.md", "sh")) {
    printed.push_back(Shell(block));
    std::printf("%s---> at %s%s", block.c_str(), Shell("date -u +%T").c_str(),
                printed.back().c_str());
    (void)std::fflush(stdout);
  }
  REQUIRE(printed.size() == 7);
  CHECK(LinesOf(printed[0]).size() == 1);
  CHECK(printed[0].starts_with("shop/greeter-canary-"));
  CHECK(Contains(
      printed[4],
      R"(would refuse pod shop/clients: namespace shop may not read "greeter" in namespace billing)"));
  CHECK_FALSE(Contains(printed[2], "audit"));
  for (const std::string& line : LinesOf(printed[4])) CHECK(Contains(line, "in namespace billing"));
  CHECK_FALSE(Contains(printed[5], "would refuse"));
  CHECK(Contains(printed[6], R"("podreg-own-pod" deleted)"));

  // Every server is replaced, and the calls follow.
  Shell(
      "for space in shop billing; do kubectl -n $space set env deployment/greeter VERSION=3; done\n"
      "kubectl -n shop rollout restart deployment/greeter-canary");
  AwaitDeployments();
  for (auto& [name, log] : logs) {
    log.AwaitOutput("3 at ");
    size_t answered = 0;
    for (const std::string& line : log.lines()) {
      if (Contains(line, " at 0.0.0.0")) {
        ++answered;
      } else {
        // gRPC's own log is among these, and says "failed" of a connection to podregd too.
        std::printf("%s: %s\n", name.c_str(), line.c_str());
      }
    }
    std::printf("%s: %zu calls\n", name.c_str(), answered);
    INFO(name);
    CHECK_FALSE(Contains(log.out(), "failed with code"));
  }
  for (const Process& prober : probers) {
    const Lines codes = prober.lines();
    std::printf("%zu pairs of patches\n", codes.size());
    CHECK(std::set(codes.begin(), codes.end()) == std::set<std::string>{"200 403 "});
  }
  CHECK(Contains(Shell("kubectl -n podreg get deployment podregd -o yaml"), "- --callers=enforce"));
  CHECK(Contains(
      Shell("kubectl -n shop exec prober -- podreg register payments --address :80 2>&1 || true"),
      "may not register"));
}

}  // namespace
}  // namespace podreg::test
