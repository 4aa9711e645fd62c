// Services to plan for, written by hand or drawn from a seed.
#pragma once

#include <random>

#include "podreg/registry/plan.h"
#include "test/support/testing.h"

namespace podreg::test {

// Parts of all calls, by node id or by version.
using Parts = std::map<std::string, double>;

inline Service Version(const std::string& version, const Metadata& metadata,
                       const std::map<std::string, Metadata>& nodes) {
  Service service{.name = "s", .version = version, .metadata = metadata};
  for (const auto& [id, pairs] : nodes) service.nodes.push_back({id, id + ":1", pairs});
  return service;
}

// The nodes that take calls.
inline Parts PartsOf(const Plan& plan) {
  Parts parts;
  for (const PlanGroup& group : plan.groups) {
    for (const PlannedNode& one : group.nodes) {
      if (one.share != 0) parts[one.node->id] += one.share;
    }
  }
  return parts;
}

// Whether both have the same keys, with values no further apart than `margin`.
inline bool Alike(const Parts& actual, const Parts& expected, double margin = 1e-9) {
  const bool alike = std::ranges::equal(actual, expected, [&](const auto& a, const auto& b) {
    return a.first == b.first && std::abs(a.second - b.second) <= margin;
  });
  if (alike) return true;
  for (const auto& [key, part] : actual) UNSCOPED_INFO("actual " << key << ": " << part);
  for (const auto& [key, part] : expected) UNSCOPED_INFO("expected " << key << ": " << part);
  return false;
}

// The values that each key may take. A key may always be absent too.
using Choices = std::map<std::string, Lines>;

// The same on every platform.
class Dice {
 public:
  explicit Dice(int seed) : bits_(static_cast<unsigned>(seed)) {}

  size_t Roll(size_t sides) { return bits_() % sides; }
  const std::string& OneOf(const Lines& values) { return values[Roll(values.size())]; }

  Metadata Draw(const Choices& choices) {
    Metadata metadata;
    for (const auto& [key, values] : choices) {
      if (Roll(3) > 0) metadata[key] = OneOf(values);
    }
    return metadata;
  }

  // Up to four versions of up to five nodes, each with an id of its own.
  std::vector<Service> Fleet(const Choices& on_versions, const Choices& on_nodes) {
    std::vector<Service> fleet;
    for (size_t version = 1 + Roll(4); version > 0; --version) {
      std::map<std::string, Metadata> nodes;
      for (size_t node = 1 + Roll(5); node > 0; --node)
        nodes[Cat("v", version, "n", node)] = Draw(on_nodes);
      fleet.push_back(Version(Cat(version), Draw(on_versions), nodes));
    }
    return fleet;
  }

 private:
  std::mt19937 bits_;
};

// A backend with fixed services, which knows nothing of namespaces or of syncing.
struct FixedFleet final : Registry {
  explicit FixedFleet(std::vector<Service> versions) : snapshot(Snapshot(std::move(versions))) {}

  absl::Status Register(const Service& /*service*/) override { return {}; }
  absl::Status Deregister(const Service& /*service*/) override { return {}; }
  absl::StatusOr<std::vector<Service>> ListServices() override { return std::vector<Service>(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& /*options*/) override { return Watcher(); }
  absl::StatusOr<Snapshot> GetService(std::string_view /*name*/) override { return snapshot; }

  absl::StatusOr<Snapshot> snapshot;
};

}  // namespace podreg::test
