// Which of the plan's rules decided, in words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "registry/balance/rules.h"

namespace podreg::internal {

// As in "33.33%", for a part from 0 to 1.
std::string Percent(double part);

// One for each of the group's classes. `zone` is the caller's.
std::vector<std::string> ReasonsFor(const ClassGroup& group, const ClassPlan& plan,
                                    const Target& target, std::string_view zone);

std::string ReasonFor(Exclusion exclusion, const ClassPlan& plan);

}  // namespace podreg::internal
