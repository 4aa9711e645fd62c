// What a service's present pods have to say against a change to its policy.
#pragma once

#include <string>

#include "podreg/registry/plan.h"
#include "registry/policy/pods_by_version.h"

namespace podreg::internal {

struct Proposal {
  const PolicyChange& change;
  const Policy& before;
  const Policy& after;
  // Of the service's one namespace, under any policy.
  const Snapshot& snapshot;
  const PodsByVersion& pods;
};

// It ends the error for one.
inline constexpr const char* kForceHint = " (--force overrides this)";

// Empty if there is none.
std::string ObjectionTo(const Proposal& proposal);

// How `policy` divides the calls, also where callers must name a port.
Plan PlanAtAnyPort(const Policy& policy, const Snapshot& snapshot);

// Whether the load limit takes calls from it; and how many, and how many nodes it would need.
bool IsCut(const PlanGroup& group);
std::string DescribeCut(const PlanGroup& group, const Plan& plan);

}  // namespace podreg::internal
