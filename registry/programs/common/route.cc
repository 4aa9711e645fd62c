#include "registry/programs/common/route.h"

#include <array>
#include <charconv>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "registry/balance/node_classes.h"

namespace podreg::program {
namespace {

using internal::Cat;
using internal::JsonWriter;
using internal::Quote;

// Admits what TargetResolver does: the first node at each IP address and port.
Plan PlanForGrpc(const Snapshot& snapshot, const Filter& filter, const std::string& zone) {
  std::set<internal::NodeKey> taken;
  std::vector<std::string> refusals;
  const auto admits = [&](const Service& /*version*/, const Node& node) {
    const absl::StatusOr<internal::NodeKey> key = internal::IpKeyOf(node.id, node.address);
    if (key.ok() && taken.insert(*key).second) return true;
    refusals.push_back(key.ok() ? Cat("leaving out node ", Quote(node.id), ": ",
                                      Quote(node.address), " is another node's address too")
                                : std::string(key.status().message()));
    return false;
  };
  Plan plan = MakePlan(snapshot, {.filter = filter, .zone = zone, .admits = admits});
  plan.problems.insert(plan.problems.end(), refusals.begin(), refusals.end());
  return plan;
}

// Empty if the group's version gets the share that it asks for.
std::string ScaledFrom(const PlanGroup& group) {
  const std::string asked = Percent(group.asked);
  return asked == Percent(group.share) ? "" : Cat(", scaled from ", asked);
}

// `weights` is the sum for the group's nodes that take calls.
std::string Why(const Plan& plan, const PlanGroup& group, double weights, const PlannedNode& node,
                const std::string& zone) {
  std::vector<std::string> reasons;
  if (group.version) {
    reasons.push_back(Cat("its version gets ", Percent(group.share), ScaledFrom(group)));
  } else if (plan.groups.size() > 1) {
    reasons.push_back(Cat("versions without a share get ", Percent(group.share)));
  }
  if (node.priority > 0) {
    reasons.push_back(Cat("stands by for zone ", zone));
  } else if (!zone.empty()) {
    reasons.push_back(node.zone == zone ? Cat("in zone ", zone) : Cat("none is in zone ", zone));
  }
  if (node.share > 0) reasons.push_back(Cat("weight ", node.weight, " of ", weights));
  return absl::StrJoin(reasons, "; ");
}

std::vector<Part> PartsOf(const Plan& plan, const std::string& zone) {
  std::vector<Part> parts;
  for (const PlanGroup& group : plan.groups) {
    double weights = 0;
    for (const PlannedNode& node : group.nodes) weights += node.priority == 0 ? node.weight : 0;
    for (const PlannedNode& node : group.nodes)
      parts.push_back({node, Why(plan, group, weights, node, zone)});
  }
  for (const PlannedNode& node : plan.left_out) parts.push_back({node, "left out: weight 0"});
  return parts;
}

void WriteShare(double share, JsonWriter& out) {
  std::array<char, 32> text{};
  char* end = std::to_chars(text.data(), text.data() + text.size(), share).ptr;
  out.Key("share").Raw(std::string_view(text.data(), end));
}

// Leaves the object open for more.
void BeginNode(const PlannedNode& planned, JsonWriter& out) {
  out.BeginObject().Field("address", planned.node->address);
  out.Field("version", planned.version->version).Field("namespace", planned.node->namespace_name);
  out.Field("pod", planned.node->pod).Field("zone", planned.zone);
  WriteShare(planned.share, out);
}

void WriteRoute(const Route& route, JsonWriter& out) {
  std::map<std::string_view, double> versions;
  for (const Part& part : route.parts)
    versions[part.planned.version->version] += part.planned.share;
  out.BeginObject().Field("service", route.service).Key("versions").BeginArray();
  for (const auto& [version, share] : versions) {
    WriteShare(share, out.BeginObject().Field("version", version));
    out.Field("percent", Percent(share)).EndObject();
  }
  out.EndArray().Key("nodes").BeginArray();
  for (const auto& [planned, why] : route.parts) {
    BeginNode(planned, out);
    out.Field("percent", Percent(planned.share)).Field("id", planned.node->id).Field("why", why);
    out.EndObject();
  }
  out.EndArray().Key("problems").BeginArray();
  for (const std::string& problem : route.plan.problems) out.String(problem);
  out.EndArray().EndObject();
}

}  // namespace

Route MakeRoute(const Snapshot& snapshot, const Target& target, const std::string& zone) {
  Route route{.service = target.service, .plan = PlanForGrpc(snapshot, target.filter, zone)};
  route.parts = PartsOf(route.plan, zone);
  return route;
}

std::string Percent(double share) { return absl::StrFormat("%.4g%%", share * 100); }

std::string ToJson(std::span<const Part> parts) {
  JsonWriter out;
  out.BeginArray();
  for (const Part& part : parts) {
    BeginNode(part.planned, out);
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
