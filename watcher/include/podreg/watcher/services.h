// Kubernetes Services and their endpoints, on the shared informers.
//
// Each callback gets the whole sorted set: once after the first sync, even if it is empty, and then
// whenever it differs. It runs on the subscription's thread. Both functions are thread-safe and
// return at once. An empty namespace is the client's default.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

struct ServicePort {
  // 0 for the endpoints of a Service that declares no port.
  int number = 0;
  std::string name{};
  std::string protocol{};

  auto operator<=>(const ServicePort&) const = default;
};

struct ServiceEndpoint {
  std::string ip{};
  ServicePort port{};

  // "ip:port", with brackets around an IPv6 address; the bare address if there is no port.
  std::string address() const;

  auto operator<=>(const ServiceEndpoint&) const = default;
};

struct KubernetesService {
  std::string namespace_name{};
  std::string name{};
  std::map<std::string, std::string> labels{};
  std::string type{};
  // "None" for a headless Service.
  std::string cluster_ip{};
  std::vector<ServicePort> ports{};

  auto operator<=>(const KubernetesService&) const = default;
};

// The ready endpoints of one Service, merged over its EndpointSlices. Each has the first of its
// addresses, as Kubernetes gives the others no meaning. One that has no port is left out if any
// slice has a port.
absl::StatusOr<Subscription> WatchEndpoints(
    const std::shared_ptr<Client>& client, const std::string& namespace_name,
    const std::string& service, std::function<void(const std::vector<ServiceEndpoint>&)> callback);

absl::StatusOr<Subscription> WatchServices(
    const std::shared_ptr<Client>& client, const std::string& namespace_name,
    const std::string& label_selector,
    std::function<void(const std::vector<KubernetesService>&)> callback);

}  // namespace podreg
