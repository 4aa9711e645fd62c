// What is refused before anything is written. Every error is InvalidArgument.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "podreg/registry/options.h"
#include "podreg/registry/service.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// The refusals that need no pod.
absl::Status CheckServices(std::span<const Service> services, std::span<const Dialect> dialects);

// Whether the nodes' ids stay distinct once `pod` has completed them.
absl::Status CheckIds(const Service& service, const Object& pod);

// Whether the pod's annotations fit after the patch.
absl::Status CheckSize(const Object& pod, const PodPatch& patch);

}  // namespace podreg::internal
