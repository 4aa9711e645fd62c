// The Helm chart, installed by the real helm.
#include "absl/strings/str_split.h"
#include "test/cluster/registry/deploying.h"

namespace podreg::test {
namespace {

struct Charting : Deploying {
  Outcome TryHelm(Argv arguments) const {
    const std::string helm = internal::Env("PODREG_TEST_HELM");
    arguments.insert(arguments.begin(),
                     {helm.empty() ? "helm" : helm, "--kubeconfig", cluster.admin_kubeconfig()});
    return Run(arguments);
  }
  std::string Helm(const Argv& arguments) const {
    const Outcome outcome = TryHelm(arguments);
    INFO(outcome.err);
    REQUIRE(outcome.code == 0);
    return outcome.out;
  }

  // By kind and name, as they would be in this namespace.
  Strings Objects(const std::string& yaml) const {
    const std::string printed =
        cluster.Kubectl({"--kubeconfig", space.kubeconfig(), "create", "--dry-run=client", "-f",
                         "-", "-o", R"(jsonpath={@}{"\n"})"},
                        yaml);
    Strings objects;
    for (const std::string& json : Lines(absl::StrSplit(printed, '\n', absl::SkipEmpty())))
      objects[Cat(JsonAt(json, "kind"), "/", JsonAt(json, "metadata/name"))] = json;
    return objects;
  }
  Strings Rendered(const std::string& values) const {
    return Objects(Helm({"template", "podreg", Shipped(""), "-n", space.name(), "--set", values}));
  }
};

TEST_CASE_METHOD(Charting, "the chart renders what kustomize does", "[chart]") {
  Helm({"lint", "--strict", Shipped("")});
  CHECK(Rendered("part=cluster") == Objects(ReadFile(Shipped("own-pod-policy.yaml"))));
  const Strings base = Objects(cluster.Kubectl({"kustomize", Shipped("")}));
  REQUIRE(base.contains("PodDisruptionBudget/podregd"));
  CHECK(Rendered("zones=false") == base);
  CHECK(Rendered("podregd=false") == Objects(ReadFile(Shipped("rbac.yaml"))));
  // kustomize cannot put the namespace into a name, so there it takes a command.
  Strings by_default = Rendered("");
  CHECK(by_default.erase("ClusterRoleBinding/podreg-zones-" + space.name()) == 1);
  CHECK(by_default == base);

  const Strings shared = Rendered("namespaces={*}");
  const TempDir dir;
  dir.Write(
      "kustomization.yaml",
      Cat("namespace: ", space.name(), "\nresources: [",
          std::filesystem::relative(SourcePath("docs/deploy-all-namespaces"), dir.path()).string(),
          "]\n"));
  const Strings variant = Objects(cluster.Kubectl({"kustomize", dir.path()}));
  for (const char* object : {"Deployment/podregd", "NetworkPolicy/podregd"})
    CHECK(shared.at(object) == variant.at(object));
}

TEST_CASE_METHOD(Charting, "the chart's values reach their places, and a mistyped one is refused",
                 "[chart]") {
  const Strings own = Rendered(
      "image=example/"
      "podregd:9,resources.limits.memory=2Gi,replicas=3,prometheusNamespace=metrics,extraArgs={--"
      "dialect=kratos}");
  const std::string container =
      JsonAt(own.at("Deployment/podregd"), "spec/template/spec/containers/0");
  CHECK(JsonAt(own.at("Deployment/podregd"), "spec/replicas") == "3");
  CHECK(JsonAt(container, "image") == "example/podregd:9");
  CHECK(JsonAt(container, "resources") ==
        R"({"limits":{"memory":"2Gi"},"requests":{"cpu":"50m","memory":"128Mi"}})");
  CHECK(JsonAt(container, "args/3") == "--dialect=kratos");
  CHECK(Contains(JsonAt(own.at("NetworkPolicy/podregd"), "spec/ingress/1"), R"("metrics")"));
  CHECK(JsonAt(Rendered("prometheusNamespace=").at("NetworkPolicy/podregd"), "spec/ingress/1")
            .empty());
  // A podregd of one namespace checks no caller, so only that and its replicas may reach it.
  CHECK(JsonAt(Rendered("namespaces={default,default}").at("NetworkPolicy/podregd"),
               "spec/ingress/0/from") ==
        R"([{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"default"}}},)"
        R"({"podSelector":{"matchLabels":{"app":"podregd"}}}])");
  CHECK(Contains(Rendered("namespaces={default}").at("Role/podregd"), R"(["pods"])"));
  for (const char* mistyped : {"part=clutser", "namespace=shop", "namespaces=shop", "callers=none",
                               "extraArgs={--all-namespaces}"}) {
    INFO(mistyped);
    CHECK(Refused(TryHelm({"template", Shipped(""), "--set", mistyped}), 1, "schema"));
  }
}

TEST_CASE_METHOD(Charting, "the chart's parts are installed and removed apart", "[chart]") {
  const Space leaving(cluster);
  Helm({"install", "podreg-cluster", Shipped(""), "-n", "kube-system", "--set", "part=cluster"});
  Helm({"install", "podreg", Shipped(""), "-n", space.name()});
  Helm({"install", "podreg", Shipped(""), "-n", leaving.name(), "--set",
        Cat("namespaces={", leaving.name(), ",", space.name(), "}")});
  const std::string token = PodOf("podreg");
  CHECK(Confined(token, "podreg"));
  const std::string shared = leaving.IssueToken("podregd");
  for (const std::string& path : Lines{space.Path("services"), "/api/v1/pods"})
    CHECK(Lists(shared, path));
  CHECK(cluster.Try("GET", "/api/v1/services", "", shared).code == 403);

  Helm({"uninstall", "podreg", "-n", leaving.name()});
  CHECK_FALSE(Contains(cluster.Kubectl({"get", "deployments,serviceaccounts,roles", "-n",
                                        leaving.name(), "-o", "name"}),
                       "podreg"));
  CHECK_FALSE(
      Contains(cluster.Kubectl({"get", "rolebindings,clusterrolebindings", "-A", "-o", "name"}),
               leaving.name()));
  Kubectl({"get", "-k", Shipped("")});
  cluster.Kubectl({"get", "-f", Shipped("own-pod-policy.yaml")});
  CHECK(Confined(token, "podreg"));
  CHECK(Lists(space.IssueToken("podregd"), "/api/v1/nodes"));

  Helm({"uninstall", "podreg-cluster", "-n", "kube-system"});
  CHECK(CannotPatch(token, "podreg"));
  Kubectl({"get", "-k", Shipped("")});

  // Now the namespace's part is there first.
  Argv install{"upgrade", "--install",   "podreg-cluster", Shipped(""),
               "-n",      "kube-system", "--set",          "part=cluster"};
  CHECK(Contains(TryHelm(install).err, "would get the right before its guard"));
  install.back() += ",grant=false";
  Helm(install);
  cluster.Kubectl({"get", "validatingadmissionpolicybinding", "podreg-announcer"});
  CHECK(CannotPatch(token, "podreg"));
  install.back() = "part=cluster";
  Helm(install);
  CHECK(Confined(token, "podreg"));
}

}  // namespace
}  // namespace podreg::test
