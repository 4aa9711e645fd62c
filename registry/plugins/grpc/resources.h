// The xDS resources for one name, serialized. A listener, its cluster and that cluster's
// assignment all have the name that the client dials.
#pragma once

#include <array>
#include <string>

#include "podreg/registry/resolver.h"

namespace podreg::internal {

inline constexpr const char* kListenerType =
    "type.googleapis.com/envoy.config.listener.v3.Listener";
inline constexpr const char* kClusterType = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
inline constexpr const char* kAssignmentType =
    "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";

// In the order in which a client needs them.
inline constexpr std::array kResourceTypes{kListenerType, kClusterType, kAssignmentType};
using Resources = std::array<std::string, kResourceTypes.size()>;

// All three exist for every name, with or without nodes. A client whose listener is withdrawn
// blocks its calls for 15 s, and may never see the service return.
Resources ResourcesFor(const std::string& name, const Resolution& resolution);

// xDS cannot refuse one name. So a target that cannot be used is routed to an empty cluster whose
// name is the fault: calls fail at once, and clients quote that name in their error.
Resources ResourcesForFault(const std::string& name, const absl::Status& fault);
bool NamesAFault(const std::string& name);

// A serialized DiscoveryResponse with this resource, and no other field.
std::string ResponseWith(const char* type, const std::string& resource);

}  // namespace podreg::internal
