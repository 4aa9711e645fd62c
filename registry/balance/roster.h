// The nodes that a selector may choose from, and what it has learned of each.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/registry/plan.h"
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
};

struct Candidate {
  const Service* service;
  const Node* node;
  std::shared_ptr<CallHistory> history;
  uint64_t hash = 0;
  double weight = 1;
  // Of this and all earlier candidates of its list.
  double total_weight = 0;
};

// Appends to `list`, and keeps its totals.
inline void Append(Candidate candidate, std::vector<Candidate>& list) {
  candidate.total_weight = candidate.weight + (list.empty() ? 0 : list.back().total_weight);
  list.push_back(std::move(candidate));
}

// A group of the plan that takes calls.
struct RosterGroup {
  double share = 0;
  // Never empty.
  std::vector<Candidate> active{};
  std::vector<Candidate> standing_by{};
};

struct SelectorState;

// Immutable, and never empty.
struct Roster {
  std::shared_ptr<SelectorState> selector;
  Snapshot snapshot;
  std::vector<RosterGroup> groups;
  // It is outdated once the selector's epoch differs, or an ejected node is due back.
  uint64_t epoch;
  Deadline expiry;
};

// Thread-safe.
struct SelectorState : std::enable_shared_from_this<SelectorState> {
  SelectorState(std::shared_ptr<Registry> source, Target dialled, SelectorOptions settings)
      : registry(std::move(source)), target(std::move(dialled)), options(std::move(settings)) {}

  // It blocks as GetService does, but no longer than `call` allows.
  absl::StatusOr<std::shared_ptr<const Roster>> CurrentRoster(const CallOptions& call);
  void NoteFailure(CallHistory& history);
  void NoteSuccess(CallHistory& history);

  // Whether the ejections that `roster` reflects still hold.
  bool EjectionsHold(const Roster& roster) const {
    return roster.epoch == epoch.load(std::memory_order_acquire) &&
           (roster.expiry == kNoDeadline || options.clock->Now() < roster.expiry);
  }

  const std::shared_ptr<Registry> registry;
  // It has the filters of the options too.
  const Target target;
  const SelectorOptions options;
  std::atomic<uint64_t> epoch = 0;

 private:
  using Histories = std::map<std::pair<std::string, std::string>, std::shared_ptr<CallHistory>>;

  absl::StatusOr<std::shared_ptr<const Roster>> MakeRoster(const Snapshot& snapshot)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  // By id and address.
  Histories histories_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> reported_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<const Roster> latest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal
