// Read, plan, patch, until the own pod is as wished.
#pragma once

#include <functional>

#include "registry/sources/pod_access.h"

namespace podreg::internal {

using PodPlan = std::function<absl::StatusOr<PodPatch>(const Object& pod)>;

// Applies what `plan` gives until that is empty. After a conflict it reads the pod again.
absl::Status EditOwnPod(PodAccess& pods, const PodPlan& plan, const CallOptions& call);

}  // namespace podreg::internal
