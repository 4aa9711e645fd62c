// What is inside a snapshot: the states of one name, side by side.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "podreg/registry/snapshot.h"
#include "registry/state/counters.h"
#include "registry/state/service_state.h"
#include "registry/state/sight.h"

namespace podreg::internal {

class SnapshotControl {
 public:
  // The states are sorted by namespace. `home` is as in NamespaceScope.
  static Snapshot Make(std::vector<StatePtr> states, const Liveness& liveness,
                       std::string home = "", std::shared_ptr<Counters> counters = nullptr);
  // One for each name that has a live node. The states are sorted by name and namespace.
  static std::vector<Snapshot> MakeEach(std::span<const StatePtr> states, const Liveness& liveness);

  // For one of `name` that has just been made, and may have no state.
  static void Confine(const Snapshot& snapshot, std::string name,
                      std::shared_ptr<const Sight> sight);

  // Empty if it has no entry, and is not confined.
  static std::string NameOf(const Snapshot& snapshot);
  // The one namespace that the target's calls may go to. InvalidArgument if that is not known, and
  // PermissionDenied if podregd does not show the service there.
  static absl::StatusOr<std::string> HomeFor(const Snapshot& snapshot, const Target& target);
  // With the nodes of that namespace alone, or with none.
  static Snapshot Narrowed(const Snapshot& snapshot, const absl::StatusOr<std::string>& home);

  // That of its first namespace. Null if it has no entry, or is from a user's backend.
  static const ServiceState* StateOf(const Snapshot& snapshot);
  // A narrowed one as it would be under `policy`.
  static Snapshot Under(const Snapshot& snapshot, PolicyPtr policy);
  static bool HasPolicies(const Snapshot& snapshot);
  // For one that has no policy: its registry is to read them from now on.
  static void AskForPolicies(const Snapshot& snapshot);

  // One for each node that is within reach, in the order of its versions. They last as long as the
  // snapshot does.
  static std::vector<const Claim*> Claims(const Snapshot& snapshot, Reach reach = Reach::kLookup);
  static Standing StandingIn(const Snapshot& snapshot, const Claim& claim);

  // Visits the nodes that differ to a plan. If one is from a user's backend and their versions
  // differ, it visits all of `after` as created, and then all of `before` as deleted.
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
