// The rule that a call goes to one port.
#pragma once

#include <set>
#include <string>

#include "absl/status/status.h"
#include "registry/balance/rules.h"

namespace podreg::internal {

// Whether the target has chosen for itself.
bool NamesAPort(const Filter& filter);

// For a target that has not: the classes that are of the port that takes its calls, if any stands
// out. They must be in their own order.
std::set<const NodeClass*> ChoosePort(const PlannedClasses& classes, std::string_view of_policy);

// The InvalidArgument that lists their ports.
absl::Status AskForAPort(const PlannedClasses& classes, const std::string& service);

}  // namespace podreg::internal
