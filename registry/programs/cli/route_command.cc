// podreg route: the plan for a target, as gRPC clients get it.
#include "client/base/status.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/table.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/route.h"
#include "registry/programs/common/shell.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Quote;
using program::Part;
using program::Percent;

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

absl::Status ShowRoute(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Target target, ParseTarget(arguments.name));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, arguments.registry));
  PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot, program::GetMatching(*registry, target));
  const program::Route route = program::MakeRoute(snapshot, target, arguments.zone);
  for (const std::string& problem : route.plan.problems) Log(LogLevel::kWarning, problem);
  if (route.parts.empty()) {
    return absl::NotFoundError(Cat("no node of ", Quote(arguments.name), " has an IP address"));
  }
  return program::Print(arguments.json()
                            ? program::ToJson(route.parts) + "\n"
                            : Cat(FormatTable(route.parts), "\n", FormatPolicy(route.plan.policy)));
}

}  // namespace podreg::cli
