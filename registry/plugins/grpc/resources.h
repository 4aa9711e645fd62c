// The xDS resources for one name, serialized. A listener, its cluster and that cluster's
// assignment all have the name that the client dials.
#pragma once

#include <set>
#include <string>

#include "podreg/registry/target.h"

namespace podreg::internal {

inline constexpr const char* kListenerType =
    "type.googleapis.com/envoy.config.listener.v3.Listener";
inline constexpr const char* kClusterType = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
inline constexpr const char* kAssignmentType =
    "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";

// These two exist for every name and never change. A client whose listener is missing or is
// withdrawn blocks its calls for 15 s, and may never see the service return.
std::string ListenerFor(const std::string& name);
std::string ClusterFor(const std::string& name);

std::string AssignmentFor(const std::string& name, const std::set<IpEndpoint>& endpoints);

}  // namespace podreg::internal
