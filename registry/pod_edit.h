// Pure functions from a pod and a wish to the next patch. An empty patch means that it is so.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/options.h"
#include "registry/pod_access.h"
#include "registry/record.h"

namespace podreg::internal {

// The refusals that need no pod.
absl::Status CheckServices(std::span<const Service> services, std::span<const Dialect> dialects);

// With an `owner`, the entries are stamped. The services must have passed CheckServices.
absl::StatusOr<PodPatch> PlanRegister(const Object& pod, std::span<const Dialect> dialects,
                                      std::span<const Service> services, std::string_view owner);

// With an `owner`, only entries that carry it are touched.
PodPatch PlanDeregister(const Object& pod, std::span<const Dialect> dialects,
                        const Service& service, std::string_view owner);

// The valid entry under the key that `service` gives. It may have another name.
std::optional<Record> StoredEntry(const Object& pod, Dialect dialect, std::string_view service);

}  // namespace podreg::internal
