// What an EndpointSlice says. Plain values.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "client/base/json.h"
#include "podreg/client/query.h"
#include "podreg/watcher/services.h"

namespace podreg::internal {

inline constexpr std::string_view kServiceNameLabel = "kubernetes.io/service-name";

struct SlicePort {
  ServicePort port{};
  std::string app_protocol{};

  auto operator<=>(const SlicePort&) const = default;
};

struct SliceEndpoint {
  // The first of its addresses. Kubernetes gives the others no meaning.
  std::string host{};
  // Empty unless it is a pod's.
  std::string pod{};
  std::string zone{};
  bool ready = true;
  bool terminating = false;
  bool serving = true;

  bool operator==(const SliceEndpoint&) const = default;
};

struct EndpointSlice {
  // "IPv4", "IPv6" or "FQDN".
  std::string address_type{};
  // Sorted. Every endpoint has each.
  std::vector<SlicePort> ports{};
  std::vector<SliceEndpoint> endpoints{};

  bool operator==(const EndpointSlice&) const = default;
};

// One of the ports of a slice, or of a Service's spec.
ServicePort ReadPort(const Json& port);
EndpointSlice ReadEndpointSlice(const Json& slice);

// For the whole slices of `service`, or of every Service if it is empty.
Query SlicesOf(const std::string& namespace_name, std::string_view service);

}  // namespace podreg::internal
