// Why each entry is or is not live, and what else an operator should know of it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/decoded_pod.h"

namespace podreg::internal {

// The entries of `pods`, for `service` or for any if it is empty, sorted by namespace, pod, dialect
// and service. Of a pod that is given more than once, the first with an entry in a dialect counts.
std::vector<Explanation> Explain(std::span<const DecodedPodPtr> pods, std::string_view service,
                                 const RegistryOptions& options);

}  // namespace podreg::internal
