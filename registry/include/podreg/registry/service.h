// The service record, as go-micro has it. Plain values.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace podreg {

using Metadata = std::map<std::string, std::string>;

// Describes a request or a response, or one of their fields.
struct Value {
  std::string name{};
  std::string type{};
  std::vector<Value> values{};

  bool operator==(const Value&) const = default;
};

struct Endpoint {
  std::string name{};
  std::optional<Value> request{};
  std::optional<Value> response{};
  Metadata metadata{};

  bool operator==(const Endpoint&) const = default;
};

struct Node {
  // If empty, "POD.NAMESPACE:PORT".
  std::string id{};
  // "host:port". An empty or wildcard host takes the pod's IP, and the id then gets the suffix
  // "-POD.NAMESPACE", so that replicas stay distinct.
  std::string address{};
  Metadata metadata{};
  // Set for readers; a writer's values are ignored.
  std::string pod{};
  std::string namespace_name{};
  // The pod's label topology.kubernetes.io/zone. Through podregd, else its Kubernetes node's.
  std::string pod_zone{};

  // The halves of `address`: an IPv6 host has no brackets, and a missing port is 0.
  std::string host() const;
  uint16_t port() const;

  bool operator==(const Node&) const = default;
};

struct Service {
  std::string name{};
  std::string version{};
  Metadata metadata{};
  std::vector<Endpoint> endpoints{};
  std::vector<Node> nodes{};

  bool operator==(const Service&) const = default;
};

enum class Action { kCreate, kUpdate, kDelete };

// "create", "update" or "delete".
std::string_view ToString(Action action);

// A change to the listed nodes of one version. To follow a service, fold results by node id within
// (name, version, namespace): kCreate and kUpdate add or replace the nodes, and kDelete removes
// them.
struct Result {
  Action action = Action::kCreate;
  Service service{};

  bool operator==(const Result&) const = default;
};

// One line for a log, with control characters escaped: "create orders@1.2 ID=ADDRESS ID=ADDRESS".
std::ostream& operator<<(std::ostream& out, Action action);
std::ostream& operator<<(std::ostream& out, const Node& node);
std::ostream& operator<<(std::ostream& out, const Service& service);
std::ostream& operator<<(std::ostream& out, const Result& result);

}  // namespace podreg
