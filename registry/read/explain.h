// Why each entry is or is not live, and what else an operator should know of it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"

namespace podreg::internal {

// The entries of `pods` in these dialects, for `service` or for any if it is empty. They are sorted
// by namespace, pod, dialect and service. A pod may be given more than once.
std::vector<Explanation> Explain(std::vector<ObjectPtr> pods, std::span<const Dialect> dialects,
                                 std::string_view service, const RegistryOptions& options);

}  // namespace podreg::internal
