#include "registry/plugins/grpc/resources.h"

#include "podreg_xds.pb.h"

namespace podreg::internal {

std::string ListenerFor(const std::string& name) {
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
  route.mutable_route()->set_cluster(name);

  xds::Listener listener;
  listener.set_name(name);
  xds::Any& api = *listener.mutable_api_listener()->mutable_api_listener();
  api.set_type_url(
      "type.googleapis.com/"
      "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager");
  api.set_value(manager.SerializeAsString());
  return listener.SerializeAsString();
}

std::string ClusterFor(const std::string& name) {
  xds::Cluster cluster;
  cluster.set_name(name);
  cluster.set_type(xds::Cluster::EDS);
  cluster.mutable_eds_cluster_config()->mutable_eds_config()->mutable_ads();
  return cluster.SerializeAsString();
}

std::string AssignmentFor(const std::string& name, const std::set<IpEndpoint>& endpoints) {
  xds::ClusterLoadAssignment assignment;
  assignment.set_cluster_name(name);
  if (endpoints.empty()) return assignment.SerializeAsString();
  // Clients silently ignore endpoints whose locality is missing or has no weight.
  xds::LocalityLbEndpoints& locality = *assignment.add_endpoints();
  locality.mutable_locality()->set_region("podreg");
  locality.mutable_load_balancing_weight()->set_value(1);
  for (const IpEndpoint& endpoint : endpoints) {
    xds::SocketAddress& address = *locality.add_lb_endpoints()
                                       ->mutable_endpoint()
                                       ->mutable_address()
                                       ->mutable_socket_address();
    address.set_address(endpoint.ip);
    address.set_port_value(endpoint.port);
  }
  return assignment.SerializeAsString();
}

}  // namespace podreg::internal
