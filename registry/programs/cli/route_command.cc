// podreg route: the plan for a target, as gRPC clients get it.
#include "client/base/status.h"
#include "registry/api/other_reader.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/route_output.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/shell.h"
#include "registry/programs/common/whole_views.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Quote;

// For a route that lists no node.
absl::Status WhyNoNode(const program::Route& route, const std::string& dialled) {
  const Plan& plan = route.plan;
  if (!absl::IsFailedPrecondition(plan.why_empty)) return plan.why_empty;
  if (Select(plan.snapshot, route.target.filter).empty()) return program::NoneMatches(route.target);
  return absl::NotFoundError(Cat("no node of ", Quote(dialled), " has an IP address"));
}

absl::Status ShowRouteOnce(Registry& registry, const Target& target, const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot,
                          program::WithHint(registry.GetForCalls(target.service), target));
  const program::Route route = program::MakeRoute(snapshot, target, arguments.zone);
  const Plan& plan = route.plan;
  WarnOf(plan.problems);
  if (route.parts.empty()) return WhyNoNode(route, arguments.name);
  PODREG_RETURN_IF_ERROR(program::Print(FormatRoute(route, plan.service_policy, arguments.json())));
  // To the shell, nodes that must not be called are as good as none.
  return absl::IsFailedPrecondition(plan.why_empty) ? absl::NotFoundError(plan.why_empty.message())
                                                    : plan.why_empty;
}

absl::Status WatchRoute(Registry& registry, const Target& target, const Arguments& arguments,
                        const std::stop_token& stop) {
  std::vector<std::string> said;
  const auto render = [&]() -> absl::StatusOr<std::string> {
    const absl::StatusOr<Snapshot> found = registry.GetForCalls(target.service);
    if (!found.ok() && !absl::IsNotFound(found.status())) return found.status();
    const program::Route route =
        program::MakeRoute(found.value_or(Snapshot()), target, arguments.zone);
    std::vector<std::string> problems = route.plan.problems;
    if (route.plan.groups.empty())
      problems.emplace_back((found.ok() ? route.plan.why_empty : found.status()).message());
    if (std::exchange(said, problems) != problems) WarnOf(problems);
    if (arguments.json()) return FormatRoute(route, {}, true);
    return (found.ok() ? FormatRoute(route, route.plan.service_policy, false)
                       : "The service has no pod.\n") +
           "\n";
  };
  const absl::Status status =
      program::ShowEach(registry, {{.service = target.service, .stop = stop, .for_calls = true},
                                   std::max(arguments.coalesce, Duration::zero()),
                                   arguments.exec,
                                   render});
  return stop.stop_requested() ? absl::OkStatus() : status;
}

}  // namespace

absl::Status ShowRoute(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Target target, ParseTarget(arguments.name));
  const std::stop_token stop = arguments.watch ? program::StopOnSignal() : std::stop_token();
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, arguments.registry));
  PODREG_ASSIGN_OR_RETURN(const auto other, internal::OtherReader(*registry, target));
  Registry& reader = other ? *other : *registry;
  return arguments.watch ? WatchRoute(reader, target, arguments, stop)
                         : ShowRouteOnce(reader, target, arguments);
}

}  // namespace podreg::cli
