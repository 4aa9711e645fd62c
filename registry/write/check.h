// What is refused before anything is written. Every error is InvalidArgument.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "podreg/client/object.h"
#include "podreg/registry/options.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

// The refusals that need no pod.
absl::Status CheckServices(std::span<const Service> services, std::span<const Dialect> dialects);

// Whether the nodes' ids stay distinct once `pod` has completed them.
absl::Status CheckIds(const Service& service, const Object& pod);

// `bytes` counts the keys and values of all of a pod's annotations.
absl::Status CheckSize(size_t bytes);

}  // namespace podreg::internal
