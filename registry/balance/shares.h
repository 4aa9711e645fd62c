// The rules that sort the nodes into groups, and give each group its part of the calls.
#pragma once

#include <vector>

#include "registry/balance/rules.h"

namespace podreg::internal {

// The most that a group's nodes may each get, as a multiple of what those of the largest group
// would get if it took every call.
inline constexpr double kMaxLoad = 3;

// The classes are in their own order, and not empty. Either all of them are at 0, or none is. The
// groups are by version, with the base last.
std::vector<ClassGroup> DivideAmongGroups(const PlannedClasses& classes);

}  // namespace podreg::internal
