// Where a target's calls go. Everything in podreg that directs calls follows the same rules.
#pragma once

#include <compare>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "podreg/registry/target.h"

namespace podreg {

struct PlanOptions {
  Filter filter{};
  // The caller's. Empty means no preference.
  std::string zone{};
  // If set, a further filter. It is asked once for each node, in the snapshot's order.
  std::function<bool(const Service& version, const Node& node)> admits{};
  // If set, the nodes that it names are left out, unless none would remain.
  std::function<bool(const Node& node)> ejected{};
};

struct PlannedNode {
  // Both point into the plan's snapshot.
  const Service* version = nullptr;
  const Node* node = nullptr;
  std::string zone{};
  // Positive in a group.
  double weight = 1;
  // 0 takes calls. 1 stands by, for when all of priority 0 have failed.
  int priority = 0;
  // Its part of all calls, from 0 to 1.
  double share = 0;
};

struct PlanGroup {
  // The version whose pods state a "podreg.share". Unset for the group of all the other nodes.
  std::optional<std::string> version{};
  // Its part of all calls, which may be 0.
  double share = 0;
  // At least one has priority 0.
  std::vector<PlannedNode> nodes{};
  // The part that its pods state, from 0 to 1.
  double asked = 0;
};

// What a framework that can should do about failed calls.
struct CallPolicy {
  int retries = 0;
  // gRPC's codes, as in "unavailable,deadline-exceeded".
  std::string retry_on = "unavailable";
  // A node is left out while this percentage of its calls fails. 0 means never.
  int eject_percent = 0;

  auto operator<=>(const CallPolicy&) const = default;
};

struct Plan {
  // Of the filter's namespace alone, if that names one.
  Snapshot snapshot{};
  // By version, with the others last. Empty only if no node passes the filters; otherwise the
  // groups' shares add up to 1, and so do the nodes'.
  std::vector<PlanGroup> groups{};
  // The nodes that passed the filters, but have the weight 0 or are ejected.
  std::vector<PlannedNode> left_out{};
  // That of the version with the largest part of the calls.
  CallPolicy policy{};
  // A sentence for each value that makes no sense, and so counts as absent.
  std::vector<std::string> problems{};
};

// Pure. docs/traffic.md has the rules.
Plan MakePlan(const Snapshot& snapshot, const PlanOptions& options = {});

}  // namespace podreg
