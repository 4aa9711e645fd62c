#include "registry/programs/common/route.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "client/base/host_port.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "registry/balance/node_classes.h"
#include "registry/format/values.h"
#include "registry/policy/policy_json.h"
#include "registry/state/snapshot_control.h"

namespace podreg::program {
namespace {

using internal::Cat;
using internal::JsonWriter;
using internal::Percent;
using internal::Quote;

// The rank of the node that TargetResolver takes at each IP address and port.
std::map<internal::NodeKey, internal::Rank> Chosen(const Snapshot& snapshot, const Filter& filter) {
  using internal::SnapshotControl;
  std::map<internal::NodeKey, internal::Rank> ranks;
  for (const internal::Claim* claim : SnapshotControl::Claims(snapshot, internal::Reach::kPlan)) {
    const auto key = internal::IpKeyOf(claim->node->id(), claim->node->address());
    if (!key.ok() || !Matches(filter, *claim)) continue;
    const internal::Rank rank = RankOf(SnapshotControl::StandingIn(snapshot, *claim), *claim);
    internal::Rank& best = ranks.try_emplace(*key, rank).first->second;
    best = std::min(best, rank);
  }
  return ranks;
}

Plan PlanForGrpc(const Snapshot& snapshot, const Target& target, const std::string& zone) {
  using internal::SnapshotControl;
  const Filter& filter = target.filter;
  const Snapshot at_home =
      SnapshotControl::Narrowed(snapshot, SnapshotControl::HomeFor(snapshot, target));
  const auto chosen = Chosen(at_home, filter);
  std::vector<std::string> refusals;
  const auto admits = [&](const Service& version, const Node& node) {
    const absl::StatusOr<internal::NodeKey> key = internal::IpKeyOf(node.id, node.address);
    if (key.ok() && chosen.at(*key).version == version.version && chosen.at(*key).id == node.id)
      return true;
    refusals.push_back(key.ok() ? Cat("leaving out node ", Quote(node.id), ": ",
                                      Quote(node.address), " is another node's address too")
                                : std::string(key.status().message()));
    return false;
  };
  Plan plan = MakePlan(snapshot, {.filter = filter, .zone = zone, .admits = admits});
  plan.problems.insert(plan.problems.end(), refusals.begin(), refusals.end());
  return plan;
}

void WriteShare(double share, JsonWriter& out) {
  std::array<char, 32> text{};
  char* end = std::to_chars(text.data(), text.data() + text.size(), share).ptr;
  out.Key("share").Raw(std::string_view(text.data(), end));
}

// Leaves the object open for more.
void BeginNode(const PlannedNode& planned, JsonWriter& out) {
  // Proxies paste it into their files, so it is not spelled as the pod did.
  const internal::NodeKey key = internal::IpKeyOf(planned.node->id, planned.node->address).value();
  out.BeginObject().Field("address", internal::JoinHostPort(key.host, Cat(key.port)));
  out.Field("version", planned.version->version).Field("namespace", planned.node->namespace_name);
  out.Field("pod", planned.node->pod).Field("zone", planned.zone);
  WriteShare(planned.share, out);
  out.Field("why", planned.why).Key("live").Bool(planned.live);
}

void WriteRoute(const Route& route, JsonWriter& out) {
  std::map<std::string_view, double> versions;
  for (const PlannedNode& part : route.parts) versions[part.version->version] += part.share;
  out.BeginObject().Field("service", route.target.service);
  out.Field("namespace", route.target.filter.namespace_name).Key("versions").BeginArray();
  for (const auto& [version, share] : versions) {
    WriteShare(share, out.BeginObject().Field("version", version));
    out.Field("percent", Percent(share)).EndObject();
  }
  out.EndArray().Key("nodes").BeginArray();
  for (const PlannedNode& planned : route.parts) {
    BeginNode(planned, out);
    out.Field("percent", Percent(planned.share)).Field("id", planned.node->id).EndObject();
  }
  out.EndArray().Key("problems").BeginArray();
  if (route.plan.groups.empty() && !route.parts.empty())
    out.String(internal::ToStd(route.plan.why_empty.message()));
  for (const std::string& problem : route.plan.problems) out.String(problem);
  const Policy& policy = route.plan.service_policy;
  if (!policy.outdated.empty()) out.String(policy.outdated);
  internal::WritePolicy(policy, out.EndArray().Key("policy").BeginObject()).EndObject().EndObject();
}

}  // namespace

Route MakeRoute(const Snapshot& snapshot, const Target& target, const std::string& zone) {
  Route route{.target = target, .plan = PlanForGrpc(snapshot, target, zone)};
  for (const PlanGroup& group : route.plan.groups)
    std::ranges::copy(group.nodes, std::back_inserter(route.parts));
  std::ranges::copy(route.plan.left_out, std::back_inserter(route.parts));
  return route;
}

std::string ToJson(std::span<const PlannedNode> parts) {
  JsonWriter out;
  out.BeginArray();
  for (const PlannedNode& part : parts) {
    BeginNode(part, out);
    out.EndObject();
  }
  return out.EndArray().str();
}

std::string ToJson(std::span<const Route> routes) {
  JsonWriter out;
  out.BeginArray();
  for (const Route& route : routes) WriteRoute(route, out);
  return out.EndArray().str();
}

}  // namespace podreg::program
