// Which objects to ask the API server for, and how much of each. Plain values.
#pragma once

#include <compare>
#include <string>

namespace podreg {

// Client::Discover finds one by name.
struct Resource {
  std::string group{};
  std::string version = "v1";
  std::string plural{};
  std::string kind{};
  bool namespaced = true;

  static Resource Pods() { return {.plural = "pods", .kind = "Pod"}; }
  static Resource Services() { return {.plural = "services", .kind = "Service"}; }
  static Resource Nodes() { return {.plural = "nodes", .kind = "Node", .namespaced = false}; }
  static Resource ConfigMaps() { return {.plural = "configmaps", .kind = "ConfigMap"}; }
  static Resource Deployments() {
    return {.group = "apps", .plural = "deployments", .kind = "Deployment"};
  }
  static Resource EndpointSlices() {
    return {.group = "discovery.k8s.io", .plural = "endpointslices", .kind = "EndpointSlice"};
  }

  auto operator<=>(const Resource&) const = default;
};

enum class Representation {
  // Every field of Object but json().
  kSlim,
  // Identity and labels. The server sends no spec or status, and annotations are dropped.
  kMetadata,
  // Every field of Object.
  kWhole,
  // As kMetadata, with the annotations.
  kAnnotations,
};

// As a namespace, it means all of them.
inline constexpr const char* kAllNamespaces = "*";

struct Query {
  Resource resource{};
  // Empty means the client's default namespace.
  std::string namespace_name{};
  std::string label_selector{};
  std::string field_selector{};
  Representation representation = Representation::kSlim;
  // Whether pods get their Object::pod_ports(), which means reading each one's spec.
  bool pod_ports = false;
  // Likewise for pod_node() and pod_host_network().
  bool pod_placement = false;

  auto operator<=>(const Query&) const = default;
};

}  // namespace podreg
