// The plan, kept up to date one node at a time.
//
// The plan's rules tell the nodes of a version apart by three things only: whether the weight is 0,
// whether the node is ejected, and whether it is in the caller's zone. So each version has a list
// for each of the eight kinds, and MakePlan decides on one stand-in for each list.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "podreg/registry/selector.h"
#include "podreg/registry/target.h"
#include "registry/balance/roster.h"

namespace podreg::internal {

// Not thread-safe.
class Standings {
 public:
  // The number tells apart what a user's backend gives under one version.
  using VersionKey = std::pair<std::string, size_t>;
  // The id and the address.
  using NodeKey = std::pair<std::string, std::string>;

  // Both must outlive it.
  Standings(const Target& target, const SelectorOptions& options)
      : target_(target), options_(options) {}

  // `head` has no nodes. Returns whether the version's nodes must be removed and added again,
  // because it gives them another weight or zone, or decides otherwise on a filter.
  bool SetVersion(const VersionKey& key, Service head);
  // It must have no nodes left.
  void RemoveVersion(const VersionKey& key) { versions_.erase(key); }

  // Its version must be set. A node that fails the filters is passed over.
  void Add(const VersionKey& key, Node node);
  void Remove(const VersionKey& key, const NodeKey& node);
  void Clear();
  // Until this is called, a node that is added again has its history back.
  void ForgetRemoved();

  // Call it after a failure has ejected the node.
  void Suspect(NodeKey node) { suspects_.insert(std::move(node)); }
  // Returns when the next ejected node is due back.
  Deadline ApplyEjections(Deadline now);

  // It logs a value that makes no sense when it first meets it, as Add does.
  std::vector<RosterGroup> Groups();

 private:
  // The bits of a list's number.
  enum Kind : unsigned { kWeightless = 1, kEjected = 2, kFar = 4, kKinds = 8 };

  struct Version {
    std::shared_ptr<const Service> head;
    double weight = 1;
    std::array<EditableList<Seat>, kKinds> lists;
  };
  using Versions = std::map<VersionKey, Version>;

  struct Listing {
    Versions::iterator version;
    // Without kEjected.
    unsigned kind;
    Seat seat;
  };

  struct KnownNode {
    std::shared_ptr<CallHistory> history = std::make_shared<CallHistory>();
    bool ejected = false;
    std::set<std::string> reported;
    // In the order of their versions. Only the first is in a list.
    absl::InlinedVector<Listing, 1> listings;
  };

  // A change to a node stands between these two.
  void Unseat(KnownNode& known);
  void TakeSeat(KnownNode& known);

  const Target& target_;
  const SelectorOptions& options_;
  Versions versions_;
  std::map<NodeKey, KnownNode> nodes_;
  std::vector<NodeKey> removed_;
  std::set<NodeKey> suspects_;
  std::vector<uint32_t> free_numbers_;
  uint32_t next_number_ = 0;
  std::set<std::string> reported_;
};

}  // namespace podreg::internal
