// The zones of a cluster's Kubernetes nodes, for the pods that have no label of their own.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// Without the right to read nodes, it knows no zone. Thread-safe.
class NodeZones {
 public:
  // It does not wait for the first sync.
  static absl::StatusOr<std::shared_ptr<NodeZones>> Open(const std::shared_ptr<Client>& client);

  // Empty if it is not known.
  std::string Of(MachineId machine) const;

  // `pods`, whose decoder must ask Of. While the result is held, their entries follow their nodes.
  std::shared_ptr<PodStore> Moving(std::shared_ptr<PodStore> pods) const;

  // Calls `settled` once the zones are known, or an attempt has failed, and may call it again. The
  // calls end with the result.
  std::shared_ptr<void> OnSettled(std::function<void()> settled) const;

 private:
  // An item of a store.
  struct Machine {
    std::string own_name;
    std::string zone;

    static std::string_view namespace_name() { return {}; }
    std::string_view name() const { return own_name; }
    static std::string_view uid() { return {}; }
    bool SameState(const Machine& other) const { return zone == other.zone; }
  };
  using Machines = StoreOf<Machine>;

  void OnChanges(std::span<const Machines::Change> changes);

  std::shared_ptr<Machines> machines_;
  // Taken after any store's.
  mutable Mutex mutex_;
  absl::flat_hash_map<MachineId, std::string> zones_ ABSL_GUARDED_BY(mutex_);
  // The store's first listener, so that the others find the new zones.
  std::optional<Machines::Attachment> attachment_;
};

}  // namespace podreg::internal
