#include "registry/plugins/grpc/resources.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "podreg_xds.pb.h"

namespace podreg::internal {
namespace {

constexpr const char* kFaultPrefix = "podreg cannot read the target: ";

std::string ListenerFor(const std::string& name, const std::string& cluster,
                        const CallPolicy& policy) {
  xds::HttpConnectionManager manager;
  xds::HttpFilter& router = *manager.add_http_filters();
  router.set_name("router");
  router.mutable_typed_config()->set_type_url(
      "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router");
  manager.mutable_route_config()->set_name(name);
  xds::VirtualHost& host = *manager.mutable_route_config()->add_virtual_hosts();
  host.set_name(name);
  host.add_domains("*");
  xds::Route& route = *host.add_routes();
  route.mutable_match()->set_prefix("");
  route.mutable_route()->set_cluster(cluster);
  if (policy.retries > 0) {
    // The back-off stays at its default: with a short one, some clients hang.
    xds::RetryPolicy& retry = *route.mutable_route()->mutable_retry_policy();
    retry.set_retry_on(policy.retry_on);
    retry.mutable_num_retries()->set_value(static_cast<uint32_t>(policy.retries));
  }

  xds::Listener listener;
  listener.set_name(name);
  xds::Any& api = *listener.mutable_api_listener()->mutable_api_listener();
  api.set_type_url(
      "type.googleapis.com/"
      "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager");
  api.set_value(manager.SerializeAsString());
  return listener.SerializeAsString();
}

std::string ClusterFor(const std::string& name, const CallPolicy& policy) {
  xds::Cluster cluster;
  cluster.set_name(name);
  cluster.set_type(xds::Cluster::EDS);
  cluster.mutable_eds_cluster_config()->mutable_eds_config()->mutable_ads();
  // Also when it is off, as grpc-js overlooks an update that only adds this message.
  xds::OutlierDetection& detection = *cluster.mutable_outlier_detection();
  // Ejection by success rate is on by default, and crashes grpc-js.
  detection.mutable_enforcing_success_rate()->set_value(0);
  if (policy.eject_percent > 0) {
    detection.mutable_interval()->set_seconds(1);
    detection.mutable_max_ejection_percent()->set_value(50);
    detection.mutable_enforcing_failure_percentage()->set_value(100);
    // Clients eject above the threshold, not at it.
    detection.mutable_failure_percentage_threshold()->set_value(
        static_cast<uint32_t>(policy.eject_percent - 1));
    detection.mutable_failure_percentage_minimum_hosts()->set_value(2);
    detection.mutable_failure_percentage_request_volume()->set_value(2);
  }
  return cluster.SerializeAsString();
}

// The objects of generated code, four for each address, would take most of a large service's time.
void AppendAddress(const IpEndpoint& endpoint, protozero::pbf_writer& locality) {
  protozero::pbf_writer balanced(locality, xds::LocalityLbEndpoints::kLbEndpointsFieldNumber);
  protozero::pbf_writer plain(balanced, xds::LbEndpoint::kEndpointFieldNumber);
  protozero::pbf_writer address(plain, xds::Endpoint::kAddressFieldNumber);
  protozero::pbf_writer socket(address, xds::Address::kSocketAddressFieldNumber);
  socket.add_string(xds::SocketAddress::kAddressFieldNumber, endpoint.ip);
  socket.add_uint32(xds::SocketAddress::kPortValueFieldNumber, endpoint.port);
}

// Clients ignore an endpoint's own weight, so those with equal parts are a locality. They refuse a
// gap in the priorities, so `last_resort` is the first that no other endpoint has.
void AppendLocalities(const EndpointGroup& group, int last_resort, std::string& assignment) {
  double standing_by = 0;
  std::map<std::tuple<int, double, std::string_view>, std::vector<const IpEndpoint*>> alike;
  for (const IpEndpoint& endpoint : group.endpoints) {
    if (endpoint.priority > 0) standing_by += endpoint.weight;
    alike[{endpoint.priority, endpoint.weight, endpoint.zone}].push_back(&endpoint);
  }
  for (const auto& [kind, endpoints] : alike) {
    const auto [priority, weight, zone] = kind;
    xds::LocalityLbEndpoints locality;
    locality.mutable_locality()->set_region("podreg");
    locality.mutable_locality()->set_zone(
        group.version ? (group.stands_by ? "?" : "@") + *group.version : "others");
    // With every digit, as clients refuse two localities of one name.
    locality.mutable_locality()->set_sub_zone(
        absl::StrFormat("%d/%.17g/%s", priority, weight, std::string(zone)));
    locality.set_priority(static_cast<uint32_t>(std::min(priority, last_resort)));
    const double of_group = group.share > 0 ? group.share : 1;
    const double each = priority > 0 ? weight / standing_by * of_group : endpoints.front()->share;
    // Clients silently ignore a locality of weight 0.
    locality.mutable_load_balancing_weight()->set_value(static_cast<uint32_t>(
        std::max(1L, std::lround(each * static_cast<double>(endpoints.size()) * 1e6))));
    std::string bytes = locality.SerializeAsString();
    protozero::pbf_writer writer(bytes);
    for (const IpEndpoint* endpoint : endpoints) AppendAddress(*endpoint, writer);
    protozero::pbf_writer(assignment)
        .add_message(xds::ClusterLoadAssignment::kEndpointsFieldNumber, bytes);
  }
}

std::string AssignmentFor(const std::string& name, const std::vector<EndpointGroup>& groups) {
  xds::ClusterLoadAssignment named;
  named.set_cluster_name(name);
  std::string assignment = named.SerializeAsString();
  const bool has_other_zones = std::ranges::any_of(groups, [](const EndpointGroup& group) {
    return std::ranges::find(group.endpoints, 1, &IpEndpoint::priority) != group.endpoints.end();
  });
  for (const EndpointGroup& group : groups)
    AppendLocalities(group, has_other_zones ? 2 : 1, assignment);
  return assignment;
}

}  // namespace

Resources ResourcesFor(const std::string& name, const Resolution& resolution) {
  if (absl::IsInvalidArgument(resolution.why_empty))
    return ResourcesForFault(name, resolution.why_empty);
  return {ListenerFor(name, name, resolution.policy), ClusterFor(name, resolution.policy),
          AssignmentFor(name, resolution.groups)};
}

Resources ResourcesForFault(const std::string& name, const absl::Status& fault) {
  // The client asks for that cluster next, so its name must be within a stream's limit. gRPC 1.51
  // pastes it into JSON as it is.
  std::string cluster = absl::StrCat(kFaultPrefix, fault.message().substr(0, 400));
  std::ranges::replace(cluster, '"', '\'');
  std::ranges::replace_if(
      cluster,
      [](char c) { return c == '\\' || !absl::ascii_isprint(static_cast<unsigned char>(c)); }, '?');
  return {ListenerFor(name, cluster, {}), ClusterFor(name, {}), AssignmentFor(name, {})};
}

bool NamesAFault(const std::string& name) { return name.starts_with(kFaultPrefix); }

std::string ResponseWith(const char* type, const std::string& resource) {
  xds::DiscoveryResponse response;
  xds::Any& any = *response.add_resources();
  any.set_type_url(type);
  any.set_value(resource);
  return response.SerializeAsString();
}

}  // namespace podreg::internal
