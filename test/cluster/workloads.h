// Deployments and Services whose pods and slices the real controllers make.
#pragma once

#include "test/cluster/fixture.h"

namespace podreg::test {

struct Workloads : InCluster {
  Workloads() {
    cluster.StartControllers();
    cluster.Try("POST", "/api/v1/nodes", R"({"metadata":{"name":"node"}})");
  }

  std::shared_ptr<Client> ClientThatMayWatch(const std::string& group,
                                             const std::string& plural) const {
    space.Grant(group, plural, R"(["list","watch"])");
    return Must(Connect(space.Options().connection));
  }

  std::string DeploymentPath(const std::string& name = "") const {
    return Cat("/apis/apps/v1/namespaces/", space.name(), "/deployments", name.empty() ? "" : "/",
               name);
  }

  // Returns when `ready` of its pods are ready, at 192.0.2.1 and up. Those addresses are never
  // dialled.
  void Deploy(const std::string& name, int replicas, int ready) const {
    const std::string labels = Cat(R"({"app":")", name, "\"}");
    const std::string body = Cat(
        R"({"metadata":{"name":")", name, R"("},"spec":{"replicas":)", replicas,
        R"(,"selector":{"matchLabels":)", labels, R"(},"template":{"metadata":{"labels":)", labels,
        R"(},"spec":{"nodeName":"node","containers":[{"name":"app","image":"none"}]}}}})");
    if (cluster.Try("POST", DeploymentPath(), body).code == 409)
      cluster.Call("PATCH", DeploymentPath(name), body);
    for (int i = 0; i < replicas; ++i) {
      std::string pod;
      Await("the deployment's pods", [&] {
        const std::string pods =
            cluster.Call("GET", space.Path("pods?labelSelector=app%3D" + name));
        pod = JsonAt(pods, Cat("items/", i, "/metadata/name"));
        return !JsonAt(pods, Cat("items/", replicas - 1)).empty();
      });
      i < ready ? space.StartPod(pod, Cat("192.0.2.", i + 1)) : space.SetReady(pod, false);
    }
  }

  void AddService(const std::string& name, const std::string& labels = "{}") const {
    cluster.Call("POST", space.Path("services"),
                 Cat(R"({"metadata":{"name":")", name, R"(","labels":)", labels,
                     R"(},"spec":{"selector":{"app":")", name,
                     R"("},"ports":[{"name":"http","port":80,"targetPort":8080}]}})"));
  }

  void AddConfigMap(const std::string& name, const std::string& metadata = "") const {
    cluster.Call("POST", space.Path("configmaps"),
                 Cat(R"({"data":{"k":"v"},"metadata":{)", metadata, R"("name":")", name, "\"}}"));
  }
};

}  // namespace podreg::test
