// One watcher's undelivered changes, and how they become results.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "registry/read/live_entry.h"
#include "watcher/delivery/backlog.h"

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

  // A delete carries the node's last live value.
  const Claim& subject() const { return after ? after : before; }
  Action action() const;

  std::string Key() const;
  bool IsEmpty() const;
  // Deletes last, and the nodes of one entry together.
  static void Order(std::span<NodeChange> batch);
};

// Memory that one reader reuses from result to result.
struct ResultBuffer {
  Result result;
  std::vector<NodeChange> run;
  // What the result's endpoints are a copy of.
  std::shared_ptr<const SharedEndpoints> endpoints;
};

// Thread-safe.
class ResultQueue {
 public:
  // Batches must be in order. A replay comes first, in any number of parts.
  void Replay(std::span<const NodeChange> part);
  void Push(std::span<const NodeChange> batch);
  // As Watcher::Next, into `buffer.result`.
  absl::Status Next(Deadline deadline, ResultBuffer& buffer);
  void Stop();

 private:
  bool ready() const { return stopped_ || !backlog_.empty(); }

  std::mutex mutex_;
  std::condition_variable changed_;
  Backlog<NodeChange> backlog_;
  bool stopped_ = false;
};

}  // namespace podreg::internal
