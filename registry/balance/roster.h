// The nodes that a selector may choose from, and what it has learned of each.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/registry/selector.h"

namespace podreg::internal {

// What calls to one node have shown. It follows the node from one roster to the next. Thread-safe.
struct CallHistory {
  Deadline EjectedUntil() {
    const MutexLock lock(mutex);
    return ejected_until;
  }

  std::atomic<int> in_flight = 0;
  // Since the last success. Written under the mutex, and read without it by a success.
  std::atomic<int> failures = 0;

  Mutex mutex;
  Duration last_ejection ABSL_GUARDED_BY(mutex){};
  Deadline ejected_until ABSL_GUARDED_BY(mutex){};
  std::string reported_weight ABSL_GUARDED_BY(mutex);
};

struct Candidate {
  const Service* service;
  const Node* node;
  std::shared_ptr<CallHistory> history;
  bool ejected = false;
  // Of this and all earlier candidates.
  double total_weight = 0;
  uint64_t hash = 0;
};

struct SelectorState;

// Immutable, and never empty.
struct Roster {
  std::shared_ptr<SelectorState> selector;
  Snapshot snapshot;
  std::vector<Candidate> candidates;
  // It is outdated once the selector's epoch differs, or an ejected node is due back.
  uint64_t epoch;
  Deadline expiry;
};

// Thread-safe.
struct SelectorState : std::enable_shared_from_this<SelectorState> {
  SelectorState(std::shared_ptr<Registry> source, std::string name, SelectorOptions settings)
      : registry(std::move(source)), service(std::move(name)), options(std::move(settings)) {}

  // It blocks as GetService does.
  absl::StatusOr<std::shared_ptr<const Roster>> CurrentRoster();
  void NoteFailure(CallHistory& history);
  void NoteSuccess(CallHistory& history);

  // Whether the ejections that `roster` reflects still hold.
  bool EjectionsHold(const Roster& roster) const {
    return roster.epoch == epoch.load(std::memory_order_acquire) &&
           (roster.expiry == kNoDeadline || options.clock->Now() < roster.expiry);
  }

  const std::shared_ptr<Registry> registry;
  const std::string service;
  const SelectorOptions options;
  std::atomic<uint64_t> epoch = 0;

 private:
  std::vector<Candidate> Matching(const Snapshot& snapshot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  // By id and address.
  std::map<std::pair<std::string, std::string>, std::shared_ptr<CallHistory>> histories_
      ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<const Roster> latest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
