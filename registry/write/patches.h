// Pure functions from a pod and a wish to the next patch. An empty patch means that it is so.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/options.h"
#include "registry/format/record.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// With an `owner`, the entries are stamped. The services must have passed CheckServices.
absl::StatusOr<PodPatch> PatchToRegister(const Object& pod, std::span<const Dialect> dialects,
                                         std::span<const Service> services, std::string_view owner);

// With an `owner`, only entries that carry it are touched.
PodPatch PatchToDeregister(const Object& pod, std::span<const Dialect> dialects,
                           const Service& service, std::string_view owner);

}  // namespace podreg::internal
