// Where a target's gRPC calls go, as podreg route prints it and podregd serves it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "podreg/registry/plan.h"

namespace podreg::program {

struct Route {
  Target target;
  Plan plan;
  // Those of the plan's groups, and then those that it leaves out.
  std::vector<PlannedNode> parts{};
};

// `zone` is the caller's, and may be empty.
Route MakeRoute(const Snapshot& snapshot, const Target& target, const std::string& zone);

std::string ToJson(std::span<const PlannedNode> parts);

// Each route has its versions' sums, its problems and its policy, and each node its id too.
std::string ToJson(std::span<const Route> routes);

}  // namespace podreg::program
