// Changes to nodes, and how they become results.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "registry/read/live_entry.h"
#include "watcher/delivery/change_queue.h"

namespace podreg::internal {

// One pod's statement of one node. Without an entry, it stands for no node.
struct Claim {
  LiveEntryPtr entry{};
  const EntryNode* node = nullptr;

  explicit operator bool() const { return entry != nullptr; }
};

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
