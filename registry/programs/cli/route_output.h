// A route and a policy, as the commands print them.
#pragma once

#include <string>
#include <vector>

#include "podreg/client/log.h"
#include "registry/format/values.h"
#include "registry/programs/common/route.h"
#include "registry/programs/text/table.h"

namespace podreg::cli {

inline void WarnOf(const std::vector<std::string>& problems) {
  for (const std::string& problem : problems) Log(LogLevel::kWarning, problem);
}

inline std::string FormatPolicy(const Policy& policy) {
  using internal::Cat, internal::Printable;
  std::string text =
      policy.holder.empty() ? "Policy: none" : "Policy: on Service " + Printable(policy.holder);
  text += policy.outdated.empty() ? "\n" : Cat(", as far as is known; ", policy.outdated, "\n");
  for (const auto& [key, value] : policy.values)
    text += Cat("  ", Printable(key), ": ", Printable(value), "\n");
  return text;
}

inline std::string FormatCallPolicy(const CallPolicy& policy) {
  using internal::Cat;
  return Cat(
      "Retries: ", policy.retries == 0 ? "none" : Cat(policy.retries, ", on ", policy.retry_on),
      "\nEjection: ",
      policy.eject_percent == 0 ? "none"
                                : Cat("while ", policy.eject_percent, "% of a node's calls fail"),
      "\n");
}

// `policy` is the plan's, or the one that is stored if the service has no pod.
inline std::string FormatRoute(const program::Route& route, const Policy& policy, bool json) {
  if (json) return program::ToJson(route.parts) + "\n";
  Table table({"ADDRESS", "VERSION", "POD", "ZONE", "SHARE", "WHY"});
  for (const PlannedNode& planned : route.parts) {
    table.Add({planned.node->address, planned.version->version,
               internal::Cat(planned.node->namespace_name, "/", planned.node->pod), planned.zone,
               internal::Percent(planned.share), planned.why});
  }
  return internal::Cat(table.Render(), "\n",
                       route.plan.groups.empty() ? "" : FormatCallPolicy(route.plan.policy),
                       FormatPolicy(policy));
}

}  // namespace podreg::cli
