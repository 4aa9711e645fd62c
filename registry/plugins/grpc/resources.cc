#include "registry/plugins/grpc/resources.h"

#include <algorithm>
#include <cmath>
#include <protozero/pbf_writer.hpp>
#include <span>

#include "absl/strings/str_format.h"
#include "client/base/reporting.h"
#include "client/base/strings.h"
#include "podreg_xds.pb.h"

namespace podreg::internal {
namespace {

using Kind = ResourceName::Kind;

constexpr uint32_t kBillion = 1'000'000'000;
// Each costs every client three clusters.
constexpr size_t kMaxGroups = 32;

Part PartWith(const char* type, std::string resource) {
  xds::DiscoveryResponse response;
  xds::Any& any = *response.add_resources();
  any.set_type_url(type);
  any.set_value(std::move(resource));
  return std::make_shared<const grpc::Slice>(response.SerializeAsString());
}

// Clients silently ignore whatever has the weight 0.
uint32_t WeightOf(double part, uint32_t whole) {
  return static_cast<uint32_t>(std::max(1L, std::lround(part * whole)));
}

void SetClusters(const Split& split, uint32_t salt, xds::RouteAction& action) {
  if (split.size() == 1) return action.set_cluster(split.front().first);
  // gRPC 1.51 takes rand() modulo the total, and never seeds it. With one total for all, the first
  // call of every process would go the same way. A larger one would favour the first cluster.
  const uint32_t whole = 9'000'000 + (salt % 2'000'000);
  xds::WeightedCluster& weighted = *action.mutable_weighted_clusters();
  uint32_t total = 0;
  for (const auto& [name, part] : split) {
    xds::ClusterWeight& cluster = *weighted.add_clusters();
    cluster.set_name(name);
    cluster.mutable_weight()->set_value(WeightOf(part, whole));
    total += cluster.weight().value();
  }
  weighted.mutable_total_weight()->set_value(total);
}

// A client ejects while fewer than this percentage of a cluster's nodes are out, and recent ones
// count those of every priority. It moves in steps, as gRPC 1.51 forgets its ejections at a change.
uint32_t MostToEjectOfBase(size_t in_base, size_t in_cluster) {
  if (in_base < 2) return 0;
  const size_t fifth = (in_base + 4) / 5;
  uint32_t percent = 20;
  while (percent > 1 && percent * in_cluster > fifth * 100) percent /= 2;
  return percent;
}

void SetEjection(int failing_percent, uint32_t most, xds::OutlierDetection& detection) {
  // Ejection by success rate is on by default, and crashes grpc-js.
  detection.mutable_enforcing_success_rate()->set_value(0);
  if (failing_percent == 0 || most == 0) return;
  // Two calls a second are enough to judge by, and two intervals fit into 15 s. A low threshold is
  // easier to reach by chance, so it gets as many calls as that allows, and must be passed.
  const bool is_low = failing_percent < 80;
  detection.mutable_interval()->set_seconds(is_low ? 7 : 5);
  detection.mutable_interval()->set_nanos(is_low ? 250'000'000 : 0);
  detection.mutable_failure_percentage_request_volume()->set_value(is_low ? 14 : 9);
  detection.mutable_failure_percentage_minimum_hosts()->set_value(1);
  // Clients eject above the threshold, not at it.
  detection.mutable_failure_percentage_threshold()->set_value(
      static_cast<uint32_t>(is_low ? failing_percent : failing_percent - 1));
  detection.mutable_enforcing_failure_percentage()->set_value(100);
  detection.mutable_max_ejection_percent()->set_value(most);
}

Part ClusterOfNodes(const std::string& name, const std::string& assignment,
                    const Ejection& ejection, bool counts_calls) {
  xds::Cluster cluster;
  cluster.set_name(name);
  cluster.set_type(xds::Cluster::EDS);
  cluster.mutable_eds_cluster_config()->mutable_eds_config()->mutable_ads();
  if (assignment != name) cluster.mutable_eds_cluster_config()->set_service_name(assignment);
  if (counts_calls) cluster.mutable_lrs_server()->mutable_self();
  // Otherwise a client fails each call past the 1,024th in flight.
  cluster.mutable_circuit_breakers()->add_thresholds()->mutable_max_requests()->set_value(kBillion);
  // Also when it is off, as grpc-js overlooks an update that only adds this message.
  SetEjection(ejection.failing, ejection.most, *cluster.mutable_outlier_detection());
  return PartWith(kClusterType, cluster.SerializeAsString());
}

// The base follows as a cluster, and not as a second priority, so that its own limit of ejections
// holds. Otherwise a fault that all nodes share could eject every one.
Part ClusterOfGroup(const std::string& name, std::span<const std::string> clusters) {
  xds::AggregateCluster in_order;
  for (const std::string& one : clusters) in_order.add_clusters(one);
  xds::Cluster cluster;
  cluster.set_name(name);
  cluster.mutable_cluster_type()->set_name("envoy.clusters.aggregate");
  xds::Any& config = *cluster.mutable_cluster_type()->mutable_typed_config();
  config.set_type_url("type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig");
  config.set_value(in_order.SerializeAsString());
  return PartWith(kClusterType, cluster.SerializeAsString());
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

// Clients ignore an endpoint's own weight, so those of one version with equal parts are a locality.
// Those that stand by for the caller's zone get next to no weight, and not a lower priority, where
// ejection would not see them. `of_priority` is the group's part of the calls at its priority.
void AppendLocalities(const EndpointGroup& group, uint32_t priority, double of_priority,
                      std::string& assignment) {
  std::map<std::tuple<double, std::string_view, std::string_view>, std::vector<const IpEndpoint*>>
      alike;
  double standing_by = 0;
  for (const IpEndpoint& endpoint : group.endpoints) {
    if (endpoint.part == 0) standing_by += endpoint.weight;
    alike[{endpoint.weight, endpoint.zone, endpoint.version}].push_back(&endpoint);
  }
  for (const auto& [kind, endpoints] : alike) {
    const IpEndpoint& first = *endpoints.front();
    const auto count = static_cast<double>(endpoints.size());
    xds::LocalityLbEndpoints locality;
    xds::Locality& name = *locality.mutable_locality();
    // Clients refuse two localities of one name. Their load reports bring the version back.
    name.set_region(priority == 0 ? "podreg" : "podreg" + ResourceName::OfGroup("", group).label);
    name.set_zone(first.zone);
    name.set_sub_zone(absl::StrFormat("%.17g@%s", first.weight, LabelOf(first.version)));
    locality.set_priority(priority);
    uint32_t weight = WeightOf(first.part * count * of_priority, kBillion);
    if (first.part == 0 && first.weight * count < standing_by)
      weight = WeightOf(first.weight * count / standing_by, 100);
    locality.mutable_load_balancing_weight()->set_value(weight);
    std::string bytes = locality.SerializeAsString();
    protozero::pbf_writer writer(bytes);
    for (const IpEndpoint* endpoint : endpoints) AppendAddress(*endpoint, writer);
    protozero::pbf_writer(assignment)
        .add_message(xds::ClusterLoadAssignment::kEndpointsFieldNumber, bytes);
  }
}

// The other groups follow: first those that have a part. Clients refuse a gap in the priorities.
std::string LocalitiesOfBase(const EndpointGroup& base, const std::vector<EndpointGroup>& groups) {
  std::string localities;
  AppendLocalities(base, 0, 1, localities);
  uint32_t priority = 1;
  for (const bool has_part : {true, false}) {
    const auto is_next = [&](const EndpointGroup& group) {
      return &group != &base && (group.share > 0) == has_part;
    };
    double nodes = 0;
    for (const EndpointGroup& group : groups)
      nodes += is_next(group) ? static_cast<double>(group.endpoints.size()) : 0;
    for (const EndpointGroup& group : groups) {
      if (!is_next(group)) continue;
      AppendLocalities(group, priority, static_cast<double>(group.endpoints.size()) / nodes,
                       localities);
    }
    if (nodes > 0) ++priority;
  }
  return localities;
}

// The smallest groups as one, in which each node has the part that it had.
EndpointGroup Merged(std::span<const EndpointGroup* const> groups) {
  EndpointGroup merged;
  for (const EndpointGroup* group : groups) merged.share += group->share;
  for (const EndpointGroup* group : groups) {
    for (const IpEndpoint& endpoint : group->endpoints)
      merged.endpoints.emplace_back(endpoint).part = endpoint.share / merged.share;
  }
  return merged;
}

// Of two names in one assignment, the last counts.
Part AssignmentWith(const std::string& name, std::string fields) {
  protozero::pbf_writer(fields).add_string(xds::ClusterLoadAssignment::kClusterNameFieldNumber,
                                           name);
  return PartWith(kAssignmentType, std::move(fields));
}

std::string ResourceIn(const Part& part) {
  xds::DiscoveryResponse response;
  const bool parsed = response.ParseFromArray(part->begin(), static_cast<int>(part->size()));
  return parsed ? response.resources(0).value() : "";
}

}  // namespace

bool SameBytes(const Part& a, const Part& b) {
  return a == b || (a && b && std::ranges::equal(*a, *b));
}

Resources::Resources(std::string target, bool counts_calls)
    : target_(std::move(target)),
      counts_calls_(counts_calls),
      base_assignment_(ResourceName{.target = target_}.ToString()),
      split_{{base_assignment_, 1}} {}

Resources::Resources(std::string target, const Resolution& resolution, bool counts_calls)
    : Resources(std::move(target), counts_calls) {
  policy_ = resolution.policy;
  const std::string base = base_assignment_;
  if (resolution.groups.empty()) {
    // The cluster keeps its name, so that calls which wait for it go on once it has a node.
    base_assignment_ = ResourceName::OfFault(target_, resolution.why_empty).ToString();
    for (const std::string& name : {base, base_assignment_})
      assignments_[name] = AssignmentWith(name, "");
  } else {
    AddGroups(resolution.groups);
  }
  clusters_[base] = Cluster(base);
  if (split_.size() == 1) listener_ = Listener(split_, 0);
}

void Resources::AddGroups(const std::vector<EndpointGroup>& groups) {
  // With no base, the group with the largest part stands in.
  const EndpointGroup& base = *std::ranges::max_element(
      groups, {}, [](const EndpointGroup& one) { return std::pair(one.is_base, one.share); });
  size_t nodes = 0;
  for (const EndpointGroup& group : groups) nodes += group.endpoints.size();
  most_to_eject_ = MostToEjectOfBase(base.endpoints.size(), nodes);
  assignments_[base_assignment_] = AssignmentWith(base_assignment_, LocalitiesOfBase(base, groups));
  split_.clear();
  if (base.share > 0) split_.emplace_back(base_assignment_, base.share);
  std::vector<const EndpointGroup*> others;
  for (const EndpointGroup& group : groups) {
    if (&group != &base && group.share > 0) others.push_back(&group);
  }
  EndpointGroup smallest;
  if (others.size() > kMaxGroups) {
    std::ranges::stable_sort(others, std::greater(), &EndpointGroup::share);
    smallest = Merged(std::span(others).subspan(kMaxGroups - 1));
    others.resize(kMaxGroups);
    others.back() = &smallest;
  }
  for (const EndpointGroup* group : others) {
    const ResourceName name = ResourceName::OfGroup(target_, *group);
    split_.emplace_back(name.ToString(), group->share);
    clusters_[name.ToString()] = Cluster(name.ToString());
    for (const std::string& cluster : ClustersOf(name)) clusters_[cluster] = Cluster(cluster);
    std::string localities;
    AppendLocalities(*group, 0, 1, localities);
    const std::string own = name.As(Kind::kNodes).ToString();
    assignments_[own] = AssignmentWith(own, std::move(localities));
  }
}

Part Resources::Listener(const Split& split, uint32_t salt) const {
  if (listener_ && split == split_) return listener_;
  xds::HttpConnectionManager manager;
  xds::HttpFilter& router = *manager.add_http_filters();
  router.set_name("router");
  router.mutable_typed_config()->set_type_url(
      "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router");
  manager.mutable_route_config()->set_name(target_);
  xds::VirtualHost& host = *manager.mutable_route_config()->add_virtual_hosts();
  host.set_name(target_);
  host.add_domains("*");
  xds::Route& route = *host.add_routes();
  route.mutable_match()->set_prefix("");
  SetClusters(split, salt, *route.mutable_route());
  if (policy_.retries > 0) {
    // The back-off stays at its default: with a short one, some clients hang.
    xds::RetryPolicy& retry = *route.mutable_route()->mutable_retry_policy();
    retry.set_retry_on(policy_.retry_on);
    retry.mutable_num_retries()->set_value(static_cast<uint32_t>(policy_.retries));
  }

  xds::Listener listener;
  listener.set_name(target_);
  xds::Any& api = *listener.mutable_api_listener()->mutable_api_listener();
  api.set_type_url(
      "type.googleapis.com/"
      "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager");
  api.set_value(manager.SerializeAsString());
  return PartWith(kListenerType, listener.SerializeAsString());
}

Part Resources::Cluster(const std::string& name) const {
  if (const auto found = clusters_.find(name); found != clusters_.end()) return found->second;
  ResourceName parsed = ResourceName::Parse(name);
  if (parsed.kind == Kind::kGroup) return ClusterOfGroup(name, ClustersOf(parsed));
  if (parsed.kind != Kind::kNodes && parsed.kind != Kind::kFallback)
    return ClusterOfNodes(name, base_assignment_, {policy_.eject_percent, most_to_eject_},
                          counts_calls_);
  const Ejection ejection = parsed.TakeEjection();
  return ClusterOfNodes(name,
                        (parsed.kind == Kind::kNodes ? parsed : parsed.As(Kind::kBase)).ToString(),
                        ejection, counts_calls_);
}

std::array<std::string, 2> Resources::ClustersOf(const ResourceName& group) const {
  return {group.As(Kind::kNodes).With({policy_.eject_percent, 100}).ToString(),
          group.As(Kind::kFallback).With({policy_.eject_percent, most_to_eject_}).ToString()};
}

Part Resources::Assignment(const std::string& name) const {
  if (const auto found = assignments_.find(name); found != assignments_.end()) return found->second;
  if (assignments_.empty()) return nullptr;
  const ResourceName parsed = ResourceName::Parse(name);
  if (parsed.kind == Kind::kNodes) return AssignmentWith(name, "");
  if (parsed.kind != Kind::kFault) return nullptr;
  // A fault that is over. An idle client may take seconds to ask for the name that follows it.
  return AssignmentWith(name, ResourceIn(assignments_.at(parsed.As(Kind::kBase).ToString())));
}

bool Resources::operator==(const Resources& other) const {
  const auto same = [](const ByName::value_type& a, const ByName::value_type& b) {
    return SameBytes(a.second, b.second);
  };
  return split_ == other.split_ && policy_ == other.policy_ &&
         std::ranges::equal(clusters_, other.clusters_, same) &&
         std::ranges::equal(assignments_, other.assignments_, same);
}

}  // namespace podreg::internal
