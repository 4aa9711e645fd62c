// Where a target's gRPC calls go, as podreg route prints it and podregd serves it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "podreg/registry/plan.h"

namespace podreg::program {

// A node's part of the calls.
struct Part {
  PlannedNode planned;
  std::string why;
};

struct Route {
  std::string service;
  Plan plan;
  // They point into the plan's snapshot. Empty if no matching node has an IP address.
  std::vector<Part> parts{};
};

// `zone` is the caller's, and may be empty.
Route MakeRoute(const Snapshot& snapshot, const Target& target, const std::string& zone);

// As in "33.33%", for a share from 0 to 1.
std::string Percent(double share);

std::string ToJson(std::span<const Part> parts);

// Each route has its versions' sums and its problems, and each node its id and its reason too.
std::string ToJson(std::span<const Route> routes);

}  // namespace podreg::program
