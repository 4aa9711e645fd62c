// The shipped manifests on a real API server, and what they let an account do.
#pragma once

#include <filesystem>

#include "test/cluster/fixture.h"

namespace podreg::test {

inline std::string Shipped(const std::string& file) { return SourcePath("docs/deploy/" + file); }

inline std::string Label(const std::string& key, const std::string& value = R"("x")") {
  return Cat(R"({"metadata":{"labels":{")", key, "\":", value, "}}}");
}
inline std::string Annotation(const std::string& key, const std::string& value = R"("x")") {
  return Cat(R"({"metadata":{"annotations":{")", key, "\":", value, "}}}");
}

// Each case starts without the cluster's part, and with the pod "other", which belongs to nobody.
struct Deploying : InCluster {
  Deploying() {
    space.AddPod("other");
    cluster.Kubectl({"delete", "--ignore-not-found", "-f", Shipped("own-pod-policy.yaml")});
  }

  void ApplyClusterPart() const {
    cluster.Kubectl({"apply", "--warnings-as-errors", "-f", Shipped("own-pod-policy.yaml")});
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

  bool CannotPatch(const std::string& token, const std::string& own_pod) const {
    return Eventually([&] {
      return Contains(Refusal(token, "other", Label("micro")), "cannot patch") &&
             Contains(Refusal(token, own_pod, Label("micro")), "cannot patch");
    });
  }

  bool Lists(const std::string& token, const std::string& path) const {
    return Eventually([&] { return cluster.Try("GET", path, "", token).code == 200; });
  }
};

}  // namespace podreg::test
