// The built-in backends' hold on the snapshots that they have handed out.
#pragma once

#include "podreg/registry/snapshot.h"

namespace podreg::internal {

class SnapshotControl {
 public:
  static Snapshot Make(std::vector<Service> versions,
                       std::map<std::string, std::vector<Service>> by_namespace) {
    Snapshot snapshot(std::move(versions));
    snapshot.state_->by_namespace = std::move(by_namespace);
    return snapshot;
  }

  // Where to look for the nodes of a namespace, which may be empty. Others may be among them.
  static const std::vector<Service>& VersionsFor(const Snapshot& snapshot,
                                                 const std::string& namespace_name) {
    const auto& apart = snapshot.state_->by_namespace;
    const auto found = apart.find(namespace_name);
    return found == apart.end() ? snapshot.versions() : found->second;
  }

  static void SetCurrent(const Snapshot& snapshot, bool current) {
    snapshot.state_->current.store(current, std::memory_order_release);
  }

  // Whether IsCurrent was called since the last time that this was.
  static bool TakeUsed(const Snapshot& snapshot) { return snapshot.state_->used.exchange(false); }
};

}  // namespace podreg::internal
