// What a service's present pods have to say against a change to its policy.
#pragma once

#include <string>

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

// Empty if there is none.
std::string ObjectionTo(const Proposal& proposal);

}  // namespace podreg::internal
