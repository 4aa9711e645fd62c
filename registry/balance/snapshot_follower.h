// Tells a selector's standings how each snapshot differs from the one before.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/container/btree_set.h"
#include "registry/balance/standings.h"
#include "registry/format/claims.h"

namespace podreg::internal {

// Not thread-safe.
class SnapshotFollower {
 public:
  // `standings` must outlive it. With a namespace, nodes are merged only within that one.
  SnapshotFollower(Standings& standings, std::string namespace_name)
      : standings_(standings), namespace_name_(std::move(namespace_name)) {}

  // Returns how many nodes it touched. With a built-in backend, those are the ones that changed,
  // and its time is in proportion to them.
  size_t MoveTo(const Snapshot& snapshot);

 private:
  struct ByOrigin {
    bool operator()(const Claim& a, const Claim& b) const;
  };

  size_t ReplaceAll(const Snapshot& snapshot);
  size_t ApplyDifference(const Claims& claims);
  // Returns whether it has added all of the version's nodes.
  bool UpdateVersion(const std::string& version);
  void Add(const Claim& claim);
  void Remove(const Claim& claim);

  Standings& standings_;
  const std::string namespace_name_;
  // Null unless the last snapshot was a built-in backend's.
  std::shared_ptr<const Claims> claims_;
  // Each version's winning claims. The first gives the version its metadata and endpoints.
  std::map<std::string, absl::btree_set<Claim, ByOrigin>> winners_;
};

}  // namespace podreg::internal
