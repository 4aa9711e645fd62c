// Reads and patches until the own pod is as wished.
#pragma once

#include <functional>

#include "registry/sources/pod_access.h"

namespace podreg::internal {

using NextPatch = std::function<absl::StatusOr<PodPatch>(const Object& pod)>;

// Applies what `next_patch` gives until that is empty. After a conflict it reads the pod again.
absl::Status EditOwnPod(PodAccess& pods, const NextPatch& next_patch, const CallOptions& call);

}  // namespace podreg::internal
