// podreg route: the plan for a target, as gRPC clients get it.
#include <arpa/inet.h>

#include <array>
#include <charconv>
#include <set>

#include "absl/strings/str_join.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "podreg/registry/plan.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/table.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/shell.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Quote;

struct Part {
  PlannedNode planned;
  std::string why;
};

// The same for every spelling of an IP address and a port. Empty for anything else.
std::string AddressKey(const Node& node) {
  for (const int family : {AF_INET, AF_INET6}) {
    std::array<char, sizeof(in6_addr)> binary{};
    if (node.port() == 0 || inet_pton(family, node.host().c_str(), binary.data()) != 1) continue;
    return Cat(family, " ", node.port(), " ", std::string(binary.begin(), binary.end()));
  }
  return "";
}

// Admits what TargetResolver does: the first node at each IP address and port.
Plan PlanForGrpc(const Snapshot& snapshot, const Filter& filter, const std::string& zone) {
  std::set<std::string> taken;
  std::vector<std::string> refusals;
  const auto admits = [&](const Service& /*version*/, const Node& node) {
    const std::string key = AddressKey(node);
    if (!key.empty() && taken.insert(key).second) return true;
    refusals.push_back(
        Cat("leaving out node ", Quote(node.id), ": ", Quote(node.address),
            key.empty() ? " is not an IP address and a port" : " is another node's address too"));
    return false;
  };
  Plan plan = MakePlan(snapshot, {.filter = filter, .zone = zone, .admits = admits});
  plan.problems.insert(plan.problems.end(), refusals.begin(), refusals.end());
  return plan;
}

std::string Percent(double share) {
  constexpr int kDigits = 4;
  std::array<char, 32> text{};
  char* end = std::to_chars(text.data(), text.data() + text.size(), share * 100,
                            std::chars_format::general, kDigits)
                  .ptr;
  return std::string(text.data(), end) + "%";
}

std::string Why(const Plan& plan, const PlanGroup& group, const PlannedNode& node,
                const std::string& zone) {
  std::vector<std::string> reasons;
  if (group.version) {
    reasons.push_back(Cat("its version gets ", Percent(group.share)));
  } else if (plan.groups.size() > 1) {
    reasons.push_back(Cat("versions without a share get ", Percent(group.share)));
  }
  if (node.priority > 0) {
    reasons.push_back(Cat("stands by for zone ", zone));
  } else if (!zone.empty()) {
    reasons.push_back(node.zone == zone ? Cat("in zone ", zone) : Cat("none is in zone ", zone));
  }
  double weights = 0;
  for (const PlannedNode& other : group.nodes) weights += other.priority == 0 ? other.weight : 0;
  if (node.share > 0) reasons.push_back(Cat("weight ", node.weight, " of ", weights));
  return absl::StrJoin(reasons, "; ");
}

std::vector<Part> PartsOf(const Plan& plan, const std::string& zone) {
  std::vector<Part> parts;
  for (const PlanGroup& group : plan.groups) {
    for (const PlannedNode& node : group.nodes)
      parts.push_back({node, Why(plan, group, node, zone)});
  }
  for (const PlannedNode& node : plan.left_out) parts.push_back({node, "left out: weight 0"});
  return parts;
}

std::string FormatJson(const std::vector<Part>& parts) {
  internal::JsonWriter out;
  out.BeginArray();
  for (const Part& part : parts) {
    const PlannedNode& planned = part.planned;
    out.BeginObject().Field("address", planned.node->address);
    out.Field("version", planned.version->version).Field("namespace", planned.node->namespace_name);
    out.Field("pod", planned.node->pod).Field("zone", planned.zone);
    std::array<char, 32> share{};
    char* end = std::to_chars(share.data(), share.data() + share.size(), planned.share).ptr;
    out.Key("share").Raw(std::string_view(share.data(), end)).EndObject();
  }
  return out.EndArray().str() + "\n";
}

std::string FormatTable(const std::vector<Part>& parts) {
  Table table({"ADDRESS", "VERSION", "POD", "ZONE", "SHARE", "WHY"});
  for (const auto& [planned, why] : parts) {
    table.Add({planned.node->address, planned.version->version,
               Cat(planned.node->namespace_name, "/", planned.node->pod), planned.zone,
               Percent(planned.share), why});
  }
  return table.Render();
}

std::string FormatPolicy(const CallPolicy& policy) {
  return Cat(
      "Retries: ", policy.retries == 0 ? "none" : Cat(policy.retries, ", on ", policy.retry_on),
      "\nEjection: ",
      policy.eject_percent == 0 ? "none"
                                : Cat("while ", policy.eject_percent, "% of a node's calls fail"),
      "\n");
}

}  // namespace

absl::Status Route(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Target target, ParseTarget(arguments.name));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, arguments.registry));
  PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot, program::GetMatching(*registry, target));
  const Plan plan = PlanForGrpc(snapshot, target.filter, arguments.zone);
  for (const std::string& problem : plan.problems) Log(LogLevel::kWarning, problem);
  if (plan.groups.empty()) {
    return absl::NotFoundError(Cat("no node of ", Quote(arguments.name), " has an IP address"));
  }
  const std::vector<Part> parts = PartsOf(plan, arguments.zone);
  return program::Print(arguments.json()
                            ? FormatJson(parts)
                            : Cat(FormatTable(parts), "\n", FormatPolicy(plan.policy)));
}

}  // namespace podreg::cli
