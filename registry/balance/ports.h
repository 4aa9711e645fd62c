// The rule that a call goes to one port.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "registry/balance/rules.h"

namespace podreg::internal {

// Whether the target has chosen for itself.
bool NamesAPort(const Filter& filter);

// For a target that has not: which of the classes are of the port that takes its calls.
// InvalidArgument lists the ports if none stands out.
absl::StatusOr<std::function<bool(const NodeClass&)>> ChoosePort(const PlannedClasses& classes,
                                                                 const std::string& service);

}  // namespace podreg::internal
