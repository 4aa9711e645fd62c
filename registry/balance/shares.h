// The rules that sort the nodes into groups, and give each group its part of the calls.
#pragma once

#include <vector>

#include "registry/balance/rules.h"

namespace podreg::internal {

// The classes are in their own order, and not empty. Either all of them are at 0, or none is. The
// groups are by version, with the base last. `max_load` is the most that a group's nodes may each
// get, as a multiple of what those of the largest group would get if it took every call.
std::vector<ClassGroup> DivideAmongGroups(const PlannedClasses& classes, double max_load);

}  // namespace podreg::internal
