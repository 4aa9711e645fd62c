// The shipped manifests, applied by the real kubectl.
#include <filesystem>

#include "test/cluster/fixture.h"

namespace podreg::test {
namespace {

std::string Shipped(const std::string& file) { return SourcePath("docs/deploy/" + file); }

std::string Label(const std::string& key, const std::string& value = R"("x")") {
  return Cat(R"({"metadata":{"labels":{")", key, "\":", value, "}}}");
}
std::string Annotation(const std::string& key, const std::string& value = R"("x")") {
  return Cat(R"({"metadata":{"annotations":{")", key, "\":", value, "}}}");
}

// Each case starts with no policy in force, and with the pod "other", which belongs to nobody.
struct Deploying : InCluster {
  Deploying() {
    space.AddPod("other");
    for (const char* kind : {"validatingadmissionpolicybindings", "validatingadmissionpolicies"}) {
      cluster.Call("DELETE", Cat("/apis/admissionregistration.k8s.io/v1/", kind));
    }
  }

  std::string Kubectl(Argv arguments) const {
    arguments.insert(arguments.begin(), {"-n", space.name()});
    return cluster.Kubectl(arguments);
  }

  // Applies a kustomization of `lines` over the base or the variant.
  void ApplyOverlay(const std::string& base, const std::string& lines) const {
    const TempDir dir;
    dir.Write("kustomization.yaml",
              Cat("resources: [", std::filesystem::relative(SourcePath(base), dir.path()).string(),
                  "]\n", lines));
    Kubectl({"apply", "-k", dir.path()});
  }

  // Starts a pod that is named as its account is, and returns its token.
  std::string PodOf(const std::string& account) const {
    space.AddPod(account, {.account = account});
    return space.IssueToken(account, account);
  }

  // Binds a role here to a new account, and returns the token of a pod of that account.
  std::string Holder(const std::string& account, const Argv& roles) const {
    space.AddAccount(account);
    for (size_t i = 0; i < roles.size(); ++i) {
      Kubectl({"create", "rolebinding", Cat(account, "-", i), roles[i],
               Cat("--serviceaccount=", space.name(), ":", account)});
    }
    return PodOf(account);
  }

  // Empty if the server would take the patch, and else its reason.
  std::string Refusal(const std::string& token, const std::string& pod,
                      const std::string& patch) const {
    const HttpReply reply =
        cluster.Try("PATCH", space.Path("pods/" + pod + "?dryRun=All"), patch, token);
    return reply.code == 200 ? "" : Cat(reply.code, " ", reply.body);
  }

  // Both wait, because rights and policies take a moment to come into force.
  bool Confined(const std::string& token, const std::string& own_pod) const {
    return Eventually([&] {
      return Contains(Refusal(token, "other", Label("micro")), "may patch only itself") &&
             Refusal(token, own_pod, Label("micro")).empty();
    });
  }
  bool Free(const std::string& token) const {
    return Eventually([&] { return Refusal(token, "other", Label("app")).empty(); });
  }

  bool Lists(const std::string& token, const std::string& path) const {
    return Eventually([&] { return cluster.Try("GET", path, "", token).code == 200; });
  }
};

TEST_CASE_METHOD(Deploying, "the base confines whoever holds the Role, and no administrator",
                 "[deploy]") {
  Kubectl({"apply", "--warnings-as-errors", "-k", Shipped("")});
  CHECK(Confined(PodOf("podreg"), "podreg"));
  CHECK(Confined(Holder("orders", {"--role=podreg"}), "orders"));
  // No controller runs here to gather these into "view", "edit" and "admin".
  const std::string view = "--clusterrole=system:aggregate-to-view";
  const std::string edit = "--clusterrole=system:aggregate-to-edit";
  const std::string admin = "--clusterrole=system:aggregate-to-admin";
  CHECK(Confined(Holder("mixed", {"--role=podreg", edit}), "mixed"));
  CHECK(Contains(Refusal(space.IssueToken("orders"), "orders", Label("micro")), "pod-bound token"));

  CHECK(Free(cluster.admin_token()));
  CHECK(Free(space.token()));
  CHECK(Free(Holder("root", {"--role=podreg", "--clusterrole=cluster-admin"})));
  const std::string owner = Holder("owner", {view, edit, admin});
  CHECK(Free(owner));

  // A namespace's administrator may grant the Role, and stays free on taking it.
  Kubectl({"delete", "-f", Shipped("rbac.yaml")});
  REQUIRE(
      Lists(owner, Cat("/apis/rbac.authorization.k8s.io/v1/namespaces/", space.name(), "/roles")));
  Kubectl({"--token", owner, "apply", "-f", Shipped("rbac.yaml")});
  Kubectl({"--token", owner, "create", "rolebinding", "both", "--role=podreg",
           Cat("--serviceaccount=", space.name(), ":owner")});
  CHECK(Confined(Holder("later", {"--role=podreg"}), "later"));
  CHECK(Free(owner));
}

TEST_CASE_METHOD(Deploying, "a confined pod changes the keys of every dialect, and nothing else",
                 "[deploy]") {
  Kubectl({"apply", "-k", Shipped("")});
  const std::string token = Holder("orders", {"--role=podreg"});
  REQUIRE(Confined(token, "orders"));
  const auto check_edits = [&](const auto& patch, const std::string& key, const std::string& rule) {
    INFO(key);
    const auto check = [&](const std::string& value) {
      const std::string refusal = Refusal(token, "orders", patch(key, value));
      INFO(refusal);
      CHECK(refusal.empty() == rule.empty());
      CHECK(Contains(refusal, rule));
    };
    check(R"("new")");
    cluster.Call("PATCH", space.Path("pods/orders"), patch(key, R"("old")"));
    for (const char* value : {R"("new")", R"("")", "null"}) check(value);
    CHECK(Contains(Refusal(token, "other", patch(key, R"("new")")), "may patch only itself"));
  };
  for (const char* key : {"micro", "micro.mu/type", "go.micro/selector-s", "kratos-service-id",
                          "kratos-service-app", "kratos-service-version"}) {
    check_edits(Label, key, "");
  }
  for (const char* key : {"micro.mu/service-s", "go.micro/service-s", "kratos-service-metadata",
                          "kratos-service-protocols"}) {
    check_edits(Annotation, key, "");
  }
  for (const char* key : {"app", "kratos-service-metadata", "kratos-service-ids"}) {
    check_edits(Label, key, "only the labels");
  }
  for (const char* key : {"podreg/cordon", "cordon.podreg/s", "kratos-service-id"}) {
    check_edits(Annotation, key, "only the annotations");
  }

  // The Role's mark is no right.
  CHECK(cluster
            .Try("POST",
                 Cat("/apis/authorization.k8s.io/v1/namespaces/", space.name(),
                     "/localsubjectaccessreviews"),
                 R"({"metadata":{"name":"podreg-own-pod-only"}})", token)
            .code == 403);
}

TEST_CASE_METHOD(Deploying, "the policy follows an overlay's prefix and namespace", "[deploy]") {
  const bool with_namespace = GENERATE(false, true);
  ApplyOverlay("docs/deploy",
               Cat("namePrefix: shop-\n", with_namespace ? "namespace: " + space.name() : ""));
  CHECK(Confined(PodOf("shop-podreg"), "shop-podreg"));
  CHECK(Free(space.token()));
  CHECK(JsonAt(Kubectl({"get", "deployment/shop-podregd", "-o", "json"}),
               "spec/template/spec/serviceAccountName") == "shop-podregd");
  const std::string daemon = space.IssueToken("shop-podregd");
  CHECK(Lists(daemon, space.Path("pods")));
  CHECK(cluster.Try("GET", "/api/v1/pods", "", daemon).code == 403);
}

TEST_CASE_METHOD(Deploying, "the variant lets podregd read and serve every namespace", "[deploy]") {
  cluster.Kubectl(
      {"apply", "--warnings-as-errors", "-k", SourcePath("docs/deploy-all-namespaces")});
  const std::string token = cluster.Kubectl({"-n", "podreg", "create", "token", "podregd"});
  const std::string daemon = token.substr(0, token.find('\n'));
  CHECK(Lists(daemon, "/api/v1/pods"));
  CHECK(Lists(daemon, "/api/v1/services"));
  CHECK(Contains(Refusal(daemon, "other", Label("micro")), "cannot patch"));
  const std::string objects =
      cluster.Kubectl({"-n", "podreg", "get", "deployment,networkpolicy", "-o", "json"});
  CHECK(Contains(JsonAt(objects, "items/0/spec/template/spec/containers/0/args"),
                 R"("--all-namespaces")"));
  CHECK(JsonAt(objects, "items/1/spec/ingress/0/from") == R"([{"namespaceSelector":{}}])");

  Kubectl({"apply", "-f", Shipped("rbac.yaml")});
  CHECK(Confined(Holder("orders", {"--role=podreg"}), "orders"));

  ApplyOverlay("docs/deploy-all-namespaces", Cat("namePrefix: a-\nnamespace: ", space.name()));
  CHECK(Lists(space.IssueToken("a-podregd"), "/api/v1/pods"));
}

}  // namespace
}  // namespace podreg::test
