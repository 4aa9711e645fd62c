// What each change makes of a policy's values. Pure.
#pragma once

#include "absl/status/status.h"
#include "registry/dialects/pod_edit.h"
#include "registry/policy/pods_by_version.h"

namespace podreg::internal {

// InvalidArgument if no policy could take it.
absl::Status CheckValues(const PolicyChange& change);

// By key, and only those that change. What it does not name stays as it is written.
PairChanges EditsFor(const PolicyChange& change, const Policy& policy, const PodsByVersion& pods);

}  // namespace podreg::internal
