// Changes to nodes, and how they become results.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "registry/format/claims.h"
#include "watcher/delivery/change_queue.h"

namespace podreg::internal {

// Without `before` it is a create, without `after` a delete, and with both an update.
struct EntryChange {
  LiveEntryPtr before{};
  LiveEntryPtr after{};
};

using EntryChanges = absl::InlinedVector<EntryChange, 1>;

// What readers see of one node id within (name, version), before and after.
struct NodeChange {
  Claim before{};
  Claim after{};
  // Whether the id is taken within one namespace.
  bool by_namespace = false;

  // A delete carries the node's last live value.
  const Claim& subject() const { return after ? after : before; }
  Action action() const;

  std::string Key() const;
  bool IsEmpty() const;
  // Deletes last, and the nodes of one entry together.
  static void Order(std::span<NodeChange> batch);
};

using NodeQueue = ChangeQueue<NodeChange>;

// As Watcher::Next. The changes that one entry made together become one result.
absl::StatusOr<Result> NextResult(NodeQueue& queue, Deadline deadline);

}  // namespace podreg::internal
