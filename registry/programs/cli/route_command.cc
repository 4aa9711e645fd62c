// podreg route: the plan for a target, as gRPC clients get it.
#include "client/base/status.h"
#include "registry/api/other_reader.h"
#include "registry/balance/reasons.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/table.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/route.h"
#include "registry/programs/common/shell.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Percent;
using internal::Quote;

std::string FormatTable(const std::vector<PlannedNode>& parts) {
  Table table({"ADDRESS", "VERSION", "POD", "ZONE", "SHARE", "WHY"});
  for (const PlannedNode& planned : parts) {
    table.Add({planned.node->address, planned.version->version,
               Cat(planned.node->namespace_name, "/", planned.node->pod), planned.zone,
               Percent(planned.share), planned.why});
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

// For a route that lists no node.
absl::Status WhyNoNode(const program::Route& route, const std::string& dialled) {
  const Plan& plan = route.plan;
  if (!absl::IsFailedPrecondition(plan.why_empty)) return plan.why_empty;
  if (Select(plan.snapshot, route.target.filter).empty()) return program::NoneMatches(route.target);
  return absl::NotFoundError(Cat("no node of ", Quote(dialled), " has an IP address"));
}

}  // namespace

absl::Status ShowRoute(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Target target, ParseTarget(arguments.name));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, arguments.registry));
  PODREG_ASSIGN_OR_RETURN(const auto other, internal::OtherReader(*registry, target));
  PODREG_ASSIGN_OR_RETURN(
      const Snapshot snapshot,
      program::WithHint((other ? other : registry)->GetForCalls(target.service), target));
  const program::Route route = program::MakeRoute(snapshot, target, arguments.zone);
  const Plan& plan = route.plan;
  for (const std::string& problem : plan.problems) Log(LogLevel::kWarning, problem);
  if (route.parts.empty()) return WhyNoNode(route, arguments.name);
  PODREG_RETURN_IF_ERROR(program::Print(
      arguments.json() ? program::ToJson(route.parts) + "\n"
                       : FormatTable(route.parts) +
                             (plan.groups.empty() ? "" : "\n" + FormatPolicy(plan.policy))));
  // To the shell, nodes that must not be called are as good as none.
  return absl::IsFailedPrecondition(plan.why_empty) ? absl::NotFoundError(plan.why_empty.message())
                                                    : plan.why_empty;
}

}  // namespace podreg::cli
