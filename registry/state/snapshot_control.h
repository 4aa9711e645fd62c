// What is inside a snapshot: the states of one name, side by side.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "podreg/registry/snapshot.h"
#include "registry/state/service_state.h"

namespace podreg::internal {

class SnapshotControl {
 public:
  // The states are sorted by namespace.
  static Snapshot Make(std::vector<StatePtr> states, const Liveness& liveness);
  // One for each name that has a live node. The states are sorted by name and namespace.
  static std::vector<Snapshot> MakeEach(std::span<const StatePtr> states, const Liveness& liveness);

  // Without the states of other namespaces, unless `namespace_name` is empty. It leaves a snapshot
  // of a user's backend as it is.
  static Snapshot Narrowed(const Snapshot& snapshot, std::string_view namespace_name);

  // One for each node of its versions, in their order. They last as long as the snapshot does.
  static std::vector<const Claim*> Claims(const Snapshot& snapshot);

  // Visits the nodes that differ. If one is from a user's backend and their versions differ, it
  // visits all of `after` as created, and then all of `before` as deleted.
  static void ForEachChange(const Snapshot& before, const Snapshot& after,
                            absl::FunctionRef<void(NodeChange)> visit);

  static void SetCurrent(const Snapshot& snapshot, bool current) {
    snapshot.flags_->current.store(current, std::memory_order_release);
  }

  // Whether IsCurrent was called since the last time that this was.
  static bool TakeUsed(const Snapshot& snapshot) { return snapshot.flags_->used.exchange(false); }
};

// The claims are in the order of a snapshot. A version has the metadata and endpoints of the lowest
// namespace, pod and dialect among them.
std::vector<Service> ToVersions(std::span<const Claim* const> claims);

}  // namespace podreg::internal
