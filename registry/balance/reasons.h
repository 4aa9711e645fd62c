// Which of the plan's rules decided, in words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "registry/balance/rules.h"

namespace podreg::internal {

// One for each of the group's classes. `zone` is the caller's.
std::vector<std::string> ReasonsFor(const ClassGroup& group, const ClassPlan& plan,
                                    const Target& target, std::string_view zone);

// What the policy says that cannot have been meant, given the service's pods.
std::vector<std::string> DoubtsAbout(const Fleet& fleet);

std::string ReasonFor(const PlannedClass& one, Exclusion exclusion, const ClassPlan& plan);

}  // namespace podreg::internal
