// What the plan's rules know of a target's service: its nodes in classes, and a few sums.
#pragma once

#include <array>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "podreg/registry/target.h"
#include "registry/format/port.h"
#include "registry/format/traffic.h"

namespace podreg::internal {

struct NodeClass : Traffic {
  // That of some node that is or was in the class. It owns the class's text.
  EntryPtr entry;
  Port port;
  Standing standing;
  bool ejected;

  // As ReadTraffic.
  static NodeClass Of(const Claim& claim, Standing standing, bool ejected,
                      std::vector<std::string>& problems) {
    return {ReadTraffic(claim, problems), claim.entry, PortOf(*claim.entry, *claim.node), standing,
            ejected};
  }

  const std::string& version() const { return entry->version; }
  bool at_zero() const { return share == 0.0; }
  bool has_other_ports() const { return entry->facts.several_ports; }
  bool second_family() const { return entry->facts.second_family; }

  bool operator<(const NodeClass& other) const {
    const auto key = [](const NodeClass& one) {
      const PlanFacts& facts = one.entry->facts;
      return std::tie(one.entry->version, one.share_is_unreadable, one.share, one.weight, one.zone,
                      one.ejected, one.standing, one.port, facts.several_ports, facts.second_family,
                      one.policy);
    };
    return key(*this) < key(other);
  }
};

struct ClassTally {
  // Never 0.
  size_t count = 0;
  // How many are of a pod that was created at each time. Age matters only to those with a share, so
  // the others are all under 0.
  absl::btree_map<uint32_t, size_t> by_creation;
  absl::btree_map<uint32_t, size_t> by_port;
};

// Not thread-safe.
class Fleet {
 public:
  using Classes = std::map<NodeClass, ClassTally>;

  explicit Fleet(Target target) : target_(std::move(target)) {}

  // Each node of the service that comes or goes is counted, with 1 or -1, whatever the filter.
  void CountInService(const Claim& claim, Standing standing, int change);
  // Those that pass it, and may serve, are added too.
  Classes::iterator Add(const NodeClass& of, const Claim& claim);
  void Remove(Classes::iterator from, const Claim& claim);

  const Target& target() const { return target_; }
  const Classes& classes() const { return classes_; }
  bool has_live_node() const { return live_[0] + live_[1] > 0; }
  // Of the target's version if it names one, and else of the service.
  bool all_pods_are_at_zero() const { return above_zero_ == 0; }
  // Whether so many pods are silent that the fault is more likely the control plane's than theirs.
  bool is_mostly_silent() const;

  // The namespace that the calls go to, which may have no name; or why none can be chosen.
  absl::StatusOr<std::string> home = std::string();

 private:
  const Target target_;
  Classes classes_;
  int above_zero_ = 0;
  // The nodes that are not at 0, and those that are.
  std::array<int, 2> live_{};
  std::array<int, 2> silent_{};
};

}  // namespace podreg::internal
