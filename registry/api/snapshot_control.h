// The built-in backends' hold on the snapshots that they have handed out.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "podreg/registry/snapshot.h"

namespace podreg::internal {

// What a snapshot is built from, if and when someone reads it. Immutable, and not empty.
class SnapshotSource {
 public:
  virtual ~SnapshotSource() = default;
  // Sorted as in a snapshot.
  virtual std::vector<Service> Versions() const = 0;
  // What each namespace would give alone. Empty unless there are several.
  virtual std::map<std::string, std::vector<Service>> VersionsByNamespace() const = 0;
};

class SnapshotControl {
 public:
  static Snapshot Make(std::shared_ptr<const SnapshotSource> source);

  // Null for a snapshot that was made from its versions.
  static const std::shared_ptr<const SnapshotSource>& SourceOf(const Snapshot& snapshot);

  // Where to look for the nodes of a namespace, which may be empty. Others may be among them.
  static const std::vector<Service>& VersionsFor(const Snapshot& snapshot,
                                                 const std::string& namespace_name);

  static void SetCurrent(const Snapshot& snapshot, bool current) {
    snapshot.state_->current.store(current, std::memory_order_release);
  }

  // Whether IsCurrent was called since the last time that this was.
  static bool TakeUsed(const Snapshot& snapshot) { return snapshot.state_->used.exchange(false); }
};

}  // namespace podreg::internal
