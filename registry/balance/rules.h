// The rules of the plan. They work on classes of nodes that they cannot tell apart, with a count
// for each, and so cost no more in a large service than in a small one.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "registry/format/traffic.h"

namespace podreg::internal {

struct NodeClass : Traffic {
  // That of some node that is or was in the class. It owns the text of the version and the zone.
  EntryPtr entry;
  bool ejected = false;

  const std::string& version() const { return entry->version; }

  bool operator<(const NodeClass& other) const { return Key() < other.Key(); }

 private:
  auto Key() const -> std::tuple<const std::string&, std::optional<double>, double,
                                 std::string_view, bool, const CallPolicy&> {
    return {version(), share, weight, zone, ejected, policy};
  }
};

// No count is 0.
using ClassCounts = std::map<NodeClass, size_t>;

struct PlannedClass {
  const NodeClass* nodes;
  size_t count;
  // Of each of its nodes, as in PlannedNode.
  double weight;
  int priority = 0;
  double share = 0;
};

// As PlanGroup and Plan. They point into the counts that they were made from; a class that is in no
// group is left out.
struct ClassGroup {
  std::optional<std::string> version{};
  double asked = 0;
  double share = 0;
  std::vector<PlannedClass> classes{};
};

struct ClassPlan {
  std::vector<ClassGroup> groups{};
  CallPolicy policy{};
};

// Pure. `zone` is the caller's, and may be empty. docs/traffic.md states the rules.
ClassPlan ApplyRules(const ClassCounts& counts, std::string_view zone);

}  // namespace podreg::internal
