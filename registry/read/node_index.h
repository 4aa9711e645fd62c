// The merged nodes of every service in one view. Snapshots and results both come from here.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "client/base/mutex.h"
#include "podreg/registry/watcher.h"
#include "registry/read/service_claims.h"

namespace podreg::internal {

// Thread-safe.
class NodeIndex {
 public:
  ~NodeIndex();

  // The changes of one event or relist. Snapshots are outdated before any result is queued.
  void Apply(std::span<const EntryChange> changes);

  // Empty if the name has no live node.
  Snapshot Get(const std::string& name);
  std::vector<Service> List();
  std::map<std::string, size_t> CountNodes();

  // An empty name means all. `queue` must stay alive until it is detached.
  void Attach(const WatchOptions& options, NodeQueue& queue);
  void Detach(const std::string& name, const NodeQueue& queue);
  bool has_unnamed_watcher();

  // For an index of one name: from now on `wider` serves that name, to lookups and to the queues
  // here, which get the difference. If there is one, and that is not allowed, it returns false.
  bool HandOver(const std::string& name, const std::shared_ptr<NodeIndex>& wider,
                bool even_if_different);

 private:
  // For the watchers that merge over all namespaces, and then for those that merge within each.
  using Queues = std::array<std::vector<NodeQueue*>, 2>;

  struct ServiceNodes {
    ServiceClaims claims;
    std::optional<Snapshot> snapshot;
    Queues queues;

    void Outdate();
  };

  struct ServiceChange {
    ServiceNodes* service;
    NodeChange change;
  };
  using ServiceChanges = absl::InlinedVector<ServiceChange, 1>;

  // As ServiceClaims::Replace, for each node of an entry.
  void Replace(const LiveEntryPtr& before, const LiveEntryPtr& after, ServiceChanges& changed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Leaves each node's net change, with those of one kind of merging, and of one name, together.
  static void KeepNetChanges(ServiceChanges& changed);
  void Publish(ServiceChanges& changed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EraseIfUnused(std::string_view name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  absl::node_hash_map<std::string, ServiceNodes> services_ ABSL_GUARDED_BY(mutex_);
  Queues unnamed_queues_ ABSL_GUARDED_BY(mutex_);
  // Its mutex is taken after this one.
  std::shared_ptr<NodeIndex> successor_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
