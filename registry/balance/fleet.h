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
  // Whether the policy's port is its name, its protocol or its number.
  bool has_policy_port;
  // The part of its weight that its warm-up has reached.
  double warmth;

  const std::string& version() const { return entry->version; }
  bool has_other_ports() const { return entry->facts.several_ports; }
  bool second_family() const { return entry->facts.second_family; }

  bool operator<(const NodeClass& other) const {
    const auto key = [](const NodeClass& one) {
      const PlanFacts& facts = one.entry->facts;
      return std::tie(one.entry->version, one.share, one.weight, one.zone, one.ejected,
                      one.standing, one.port, facts.several_ports, facts.second_family, one.policy,
                      one.has_policy_port, one.warmth);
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

struct ServiceSums {
  bool has_live_node;
  // Of the target's version if it names one, and else of the service.
  bool all_pods_are_at_zero;
  bool all_pods_are_aborted;
  // Whether so many pods are silent that the fault is more likely the control plane's than theirs.
  bool is_mostly_silent;
  bool promoted_has_pod;

  bool operator==(const ServiceSums&) const = default;
};

// A policy applies to whole classes, so a change to its shares moves no node. Not thread-safe.
class Fleet {
 public:
  using Classes = std::map<NodeClass, ClassTally>;

  explicit Fleet(Target target) : target_(std::move(target)) {}

  // Takes the policy and the time of a narrowed snapshot. The classes stay as they are.
  void Follow(const Snapshot& snapshot);
  // As ReadTraffic.
  NodeClass ClassOf(const Claim& claim, Standing standing, bool ejected,
                    std::vector<std::string>& problems) const;
  double WarmthOf(const Claim& claim) const {
    return WarmthAt(time_, claim.entry->facts.ready_since, policy_->warmup);
  }

  // Each node of the service that comes or goes is counted, with 1 or -1, whatever the filter.
  void CountInService(const Claim& claim, Standing standing, int change);
  // Those that pass it, and may serve, are added too.
  Classes::iterator Add(const NodeClass& of, const Claim& claim);
  void Remove(Classes::iterator from, const Claim& claim);

  const Target& target() const { return target_; }
  const Classes& classes() const { return classes_; }
  const PolicyPtr& policy() const { return policy_; }
  uint32_t time() const { return time_; }
  // That of a caller who gives `stated`. Either may be empty.
  std::string_view ZoneFor(std::string_view stated) const {
    return stated.empty() ? policy_->caller_zone : stated;
  }
  // The share that the policy gives nodes whose pods state `own`.
  Share ShareOf(std::string_view version, const Share& own) const;
  ServiceSums Sums() const;
  // Of the service's pods, live or not.
  Policy::Names Versions() const;

  // The namespace that the calls go to, which may have no name; or why none can be chosen.
  absl::StatusOr<std::string> home = std::string();

 private:
  // Of nodes, by whether their own pods state the share 0.
  struct Census {
    std::array<int, 2> all{};
    std::array<int, 2> live{};
    std::array<int, 2> silent{};
  };

  bool PromotedHasPod() const {
    return policy_->promoted && versions_.contains(*policy_->promoted);
  }

  const Target target_;
  PolicyPtr policy_ = NoPolicy();
  uint32_t time_ = 0;
  Classes classes_;
  std::map<std::string, Census, std::less<>> versions_;
};

}  // namespace podreg::internal
