// The merged nodes of every service in one view. Snapshots and results both come from here.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "podreg/registry/snapshot.h"
#include "registry/read/result_queue.h"
#include "watcher/cache/pod_map.h"

namespace podreg::internal {

// Thread-safe.
class NodeIndex {
 public:
  ~NodeIndex();

  // The changes of one event or relist. Snapshots are outdated before any result is queued.
  void Apply(std::span<const EntryChange<LiveEntry>> changes);

  // Empty if the name has no live node.
  Snapshot Get(const std::string& name);
  std::vector<Service> List();
  std::map<std::string, size_t> CountNodes();

  // An empty name means all. `queue` must stay alive until it is detached.
  void Attach(const std::string& name, bool replay, ResultQueue& queue);
  void Detach(const std::string& name, const ResultQueue& queue);

 private:
  // By version, node id, namespace, pod and dialect. Of the claims to one node, the first wins.
  struct ClaimOrder {
    bool operator()(const Claim& a, const Claim& b) const;
  };

  struct ServiceNodes {
    absl::btree_set<Claim, ClaimOrder> claims;
    std::optional<Snapshot> snapshot;
    std::vector<ResultQueue*> queues;

    template <typename Visit>
    void ForEachWinner(Visit visit) const;
    // One may be empty; otherwise both have the same place. Returns what happened to the node's
    // winner, with neither side set if a lower claim hides this one.
    NodeChange Replace(const Claim& before, const Claim& after);
    std::vector<Service> Build() const;
    void Outdate();
  };

  struct ServiceChange {
    ServiceNodes* service;
    NodeChange change;
  };
  using ServiceChanges = absl::InlinedVector<ServiceChange, 1>;

  // As ServiceNodes::Replace, for each node of an entry.
  void Replace(const LiveEntryPtr& before, const LiveEntryPtr& after, ServiceChanges& changed);
  // Leaves each node's net change, with those of one name together.
  static void KeepNetChanges(ServiceChanges& changed);
  void Publish(ServiceChanges& changed);
  void EraseIfUnused(std::string_view name);

  std::mutex mutex_;
  absl::node_hash_map<std::string, ServiceNodes> services_;
  std::vector<ResultQueue*> unnamed_queues_;
};

}  // namespace podreg::internal
