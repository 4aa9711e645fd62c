// What a selector's copies, pickers and choices share.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "client/base/mutex.h"
#include "registry/balance/snapshot_follower.h"

namespace podreg::internal {

// Thread-safe.
struct SelectorState {
  SelectorState(std::shared_ptr<Registry> source, Target dialled, SelectorOptions settings);

  // It blocks as GetService does, but no longer than `call` allows.
  absl::StatusOr<std::shared_ptr<const Roster>> CurrentRoster(const CallOptions& call);
  void NoteFailure(const Candidate& candidate);
  void NoteSuccess(CallHistory& history);

  // As Choice::service(), for a candidate of the roster of `generation`. `kept` is the choice's own
  // place for the result, which only this function touches.
  const Service& VersionOf(const Candidate& candidate, uint64_t generation,
                           std::shared_ptr<const Service>& kept);

  // Whether the ejections that `roster` reflects still hold.
  bool EjectionsHold(const Roster& roster) const {
    return roster.epoch == epoch.load(std::memory_order_acquire) &&
           (roster.expiry == kNoDeadline || options.clock->Now() < roster.expiry);
  }

  const std::shared_ptr<Registry> registry;
  // It has the filters of the options too.
  const Target target;
  const SelectorOptions options;
  // For when no node passes the filters.
  const std::string none_matches;
  std::atomic<uint64_t> epoch = 0;

 private:
  struct PastSnapshot {
    uint64_t generation = 0;
    Snapshot snapshot{};
    // The nodes that changed between it and the next.
    size_t changes = 0;
  };

  void Remember(size_t changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Snapshot NearestTo(uint64_t generation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Standings standings_ ABSL_GUARDED_BY(mutex_){target, options};
  SnapshotFollower follower_ ABSL_GUARDED_BY(mutex_){standings_, target.filter.namespace_name};
  std::shared_ptr<const Roster> latest_ ABSL_GUARDED_BY(mutex_);
  // For choices that are asked for their version late. These are never read, so they stay small.
  std::deque<PastSnapshot> past_ ABSL_GUARDED_BY(mutex_);
  size_t past_changes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A copy of one of them, to read.
  PastSnapshot recalled_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
