// Why each entry is or is not live, and what else an operator should know of it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/state/service_state.h"

namespace podreg::internal {

// The entries of `service`, or of any if it is empty, sorted by namespace, pod, dialect and
// service. `watched` are the states that lookups see. `surveyed` add the pods and dialects that
// those lack.
std::vector<Explanation> Explain(std::span<const StatePtr> watched,
                                 std::span<const StatePtr> surveyed, std::string_view service,
                                 const RegistryOptions& options);

}  // namespace podreg::internal
