// A namespace of one's own, an account in it, and a stand-in for the kubelet.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "podreg/registry/registry.h"
#include "test/support/control_plane.h"

namespace podreg::test {

using Strings = std::map<std::string, std::string>;

struct PodSpec {
  std::string ip = "127.0.0.1";
  // Otherwise it stays Pending, with no IP.
  bool running = true;
  // A pod that has one stays Terminating after a delete.
  std::string node{};
  bool host_network = false;
  std::string account{};
  Strings labels{};
  Strings annotations{};
};

// A pod whose template declares `name`, with one node at :8080 unless `annotation` is given.
PodSpec Declaring(const std::string& name, const std::string& ip = "127.0.0.1",
                  const std::string& annotation = "");

class Space {
 public:
  // Without a name it gets a fresh one. Its account "app" may list, watch and patch pods, and list
  // and watch Services.
  explicit Space(ControlPlane& cluster, std::string name = "");

  ControlPlane& cluster() const { return cluster_; }
  const std::string& name() const { return name_; }
  const std::string& token() const { return token_; }
  const std::string& kubeconfig() const { return kubeconfig_; }
  std::string Path(const std::string& rest) const {
    return "/api/v1/namespaces/" + name_ + "/" + rest;
  }

  // As the account, with short retry delays.
  RegistryOptions Options(const std::string& pod = "") const;
  std::shared_ptr<Registry> Open(const std::string& pod = "") const;

  // Creates a service account. With a pod, the token is bound to it.
  void AddAccount(const std::string& account) const;
  std::string IssueToken(const std::string& account, const std::string& pod = "") const;
  // Lets `user`, by default the account, use `verbs` (a JSON array) on a resource here, or
  // everywhere. Returns once that is in force.
  void Grant(const std::string& group, const std::string& plural, const std::string& verbs,
             std::string user = "", bool everywhere = false) const;

  void AddPod(const std::string& pod, const PodSpec& spec = {}) const;
  void StartPod(const std::string& pod, const std::string& ip,
                const std::string& second_ip = "") const;
  void SetReady(const std::string& pod, bool ready) const;
  void SetRestarts(const std::string& pod, int app, int sidecar = 0, int init = 0) const;
  // The running container "app", with its restart count.
  void SetContainer(const std::string& pod, const std::string& id, int restarts) const;
  void Annotate(const std::string& pod, const std::string& key, const std::string& value) const;
  void DeletePod(const std::string& pod, bool gracefully = false) const;

  Strings Labels(const std::string& pod) const { return MetadataMap(pod, "labels"); }
  Strings Annotations(const std::string& pod) const { return MetadataMap(pod, "annotations"); }
  // Such as "uid" or "resourceVersion".
  std::string MetadataField(const std::string& pod, const std::string& field) const;

 private:
  Strings MetadataMap(const std::string& pod, const std::string& field) const;

  ControlPlane& cluster_;
  std::string name_;
  std::string token_;
  std::string kubeconfig_;
};

// The text at a path of keys and indices, such as "status/conditions/0/type". Anything but a
// string comes as JSON.
std::string JsonAt(std::string_view json, const std::string& path);

}  // namespace podreg::test
