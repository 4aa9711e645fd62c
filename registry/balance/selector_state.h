// What a selector's copies, pickers and choices share.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>

#include "client/base/mutex.h"
#include "podreg/registry/selector.h"
#include "registry/balance/candidates.h"

namespace podreg::internal {

// Thread-safe.
struct SelectorState {
  SelectorState(std::shared_ptr<Registry> source, Target dialled, SelectorOptions settings);

  // It blocks as GetService does, but no longer than `call` allows.
  absl::StatusOr<std::shared_ptr<const PickTable>> CurrentTable(const CallOptions& call);
  void NoteFailure(const TrackedNode& tracked);
  void NoteSuccess(CallHistory& history);
  // For the calls to that entry's version. Null if the registry counts none.
  std::shared_ptr<CallCounter> NewCounter(const Entry& entry) const;

  // As Choice::service(). `kept` is the choice's own place for the result, which only this function
  // touches.
  const Service& VersionOf(const TrackedNode& tracked, std::shared_ptr<const Service>& kept);

  // Whether the ejections that `table` reflects still hold.
  bool EjectionsHold(const PickTable& table) const {
    return table.epoch == epoch.load(std::memory_order_acquire) &&
           (table.expiry == kNoDeadline || options.clock->Now() < table.expiry);
  }

  // It reads the target's namespace.
  const std::shared_ptr<Registry> registry;
  // It has the filters of the options too.
  const Target target;
  const SelectorOptions options;
  std::atomic<uint64_t> epoch = 0;

 private:
  void Move(const NodeKey& key, const Claim& claim, const NodeClass* from, const NodeClass* to);
  // Returns when the next ejected node is due back.
  Deadline ApplyEjections(Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FillGroups(PickTable& table) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  NodeClasses classes_ ABSL_GUARDED_BY(mutex_);
  // Each is sorted by its nodes' keys.
  std::map<const NodeClass*, EditableList<Candidate>> candidates_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> free_numbers_ ABSL_GUARDED_BY(mutex_);
  uint32_t next_number_ ABSL_GUARDED_BY(mutex_) = 0;
  // The nodes that a failure has ejected, until they are back.
  std::set<NodeKey> ejected_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const PickTable> latest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
