// The nodes that a selector may choose from, at one moment.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "client/base/chunked_list.h"
#include "client/base/hash.h"
#include "client/base/mutex.h"
#include "registry/balance/node_classes.h"

namespace podreg::internal {

// What calls to one node have shown. It follows the node through its changes. Thread-safe.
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

// Immutable. It holds nothing of the other nodes.
struct TrackedNode {
  Node node;
  EntryPtr entry;
  std::shared_ptr<CallHistory> history;
};

// Of a node's id or a key, for a consistent hash.
inline uint64_t HashForRank(std::string_view text) { return ScrambleFirst(StableHash(text)); }

// What the strategies read of a node, side by side with that of the others.
struct Candidate {
  uint64_t hash;
  // No other candidate has it, and it is below the most that there have been at once.
  uint32_t number;
  std::shared_ptr<const TrackedNode> tracked;
};

// The candidates of some classes, one after another.
class CandidateList {
 public:
  struct Row {
    ChunkedList<Candidate>::Chunk candidates;
    // Of each of them.
    double weight;
    // Of this and all earlier rows.
    size_t total_size;
    double total_weight;
  };

  void Append(ChunkedList<Candidate>::Chunk candidates, double weight) {
    const size_t added = candidates->size();
    rows_.push_back({std::move(candidates), weight, size() + added,
                     total_weight() + (weight * static_cast<double>(added))});
  }

  const std::vector<Row>& rows() const { return rows_; }
  bool empty() const { return rows_.empty(); }
  size_t size() const { return empty() ? 0 : rows_.back().total_size; }
  double total_weight() const { return empty() ? 0 : rows_.back().total_weight; }

  const Candidate& operator[](size_t index) const {
    const Row& row = *std::ranges::upper_bound(rows_, index, {}, &Row::total_size);
    return (*row.candidates)[row.candidates->size() - (row.total_size - index)];
  }

 private:
  std::vector<Row> rows_;
};

// A group of the plan that takes calls.
struct CandidateGroup {
  double share = 0;
  // Never empty.
  CandidateList active{};
  CandidateList standing_by{};
};

// The plan as a picker needs it. Immutable; it shares most of its memory with the one before.
struct PickTable {
  Snapshot snapshot;
  // None if no node passes the filters.
  std::vector<CandidateGroup> groups;
  // It is outdated once the selector's epoch differs, or an ejected node is due back.
  uint64_t epoch;
  Deadline expiry;
};

}  // namespace podreg::internal
