// How to open a registry. Plain values.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "podreg/client/client.h"

namespace podreg {

// A set of label and annotation keys, and what their values mean.
enum class Dialect {
  // "go.micro", of go-micro 2.0 to 2.4.
  kGoMicro,
  // "micro.mu", of all its other releases.
  kMicroMu,
  // "kratos", of Kratos's Kubernetes registry. A pod holds one service.
  kKratos,
};

struct RegistryOptions {
  ClientOptions connection{};
  // If set, it is used in place of `connection`, and registries share its watches.
  std::shared_ptr<Client> client{};

  // Read into one view. None means the client's default; kAllNamespaces means all.
  std::vector<std::string> namespaces{};
  // Each is read, and each is written.
  std::vector<Dialect> dialects{Dialect::kMicroMu};
  // Whether a running pod's entries are live even while it is not Ready.
  bool include_not_ready = false;

  // The pod to write to. If empty: $POD_NAME, else the pod that the mounted service account token
  // is bound to, else $HOSTNAME.
  std::string pod{};
  // If empty: $POD_NAMESPACE, else the token's if the name is from there, else the client's
  // default.
  std::string pod_namespace{};

  // Bounds a write, and the wait for a first sync.
  Duration timeout = std::chrono::seconds(30);
  // Bounds the wait in Announce, and a withdrawal.
  Duration announce_timeout = std::chrono::seconds(5);

  // Whether one watch on all registered pods serves every name. Otherwise each name has its own.
  bool single_view = false;
  // Names beyond this many are served by the watch on all registered pods. A name counts once for
  // each namespace and dialect, as it takes a watch for each.
  size_t max_named_views = 64;
  // A watch that no lookup or watcher has used for this long ends.
  Duration idle_timeout = std::chrono::minutes(10);

  // For backends of your own.
  std::map<std::string, std::string> extra{};

  // Whether cordoned entries are live all the same: for scraping and debugging, not for calls.
  bool include_cordoned = false;

  // The URL of a podregd, such as "http://podregd:18080". If empty: $PODREG_DAEMON. With one, the
  // "kubernetes" backend reads from there, and needs credentials only to write.
  std::string daemon{};
};

}  // namespace podreg
