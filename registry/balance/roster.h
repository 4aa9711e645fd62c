// The nodes that a selector may choose from, at one moment.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/base/chunked_list.h"
#include "client/base/hash.h"
#include "client/base/mutex.h"
#include "podreg/registry/snapshot.h"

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

// Immutable. It holds nothing of the other nodes.
struct Candidate {
  Node node;
  // Without nodes, and as it was when this node last changed.
  std::shared_ptr<const Service> version;
  std::shared_ptr<CallHistory> history;
};

// Of a node's id or a key, for a consistent hash.
inline uint64_t HashForRank(std::string_view text) { return ScrambleFirst(StableHash(text)); }

// What the strategies read of a candidate, side by side with that of the others.
struct Seat {
  uint64_t hash;
  // Positive.
  float weight;
  // No other seat of a roster has it, and it is below the most that there have been at once.
  uint32_t number;
  std::shared_ptr<const Candidate> candidate;
};

// Seats, in the order of their versions and ids.
class Lineup {
 public:
  struct Row {
    ChunkedList<Seat>::Chunk seats;
    // Of this and all earlier rows. The weight is 0 unless it was asked for.
    size_t total_size;
    double total_weight;
  };

  void Append(ChunkedList<Seat>::Chunk seats, bool weigh) {
    double weight = total_weight();
    for (size_t i = 0; weigh && i < seats->size(); ++i) weight += (*seats)[i].weight;
    const size_t total_size = size() + seats->size();
    rows_.push_back({std::move(seats), total_size, weight});
  }

  const std::vector<Row>& rows() const { return rows_; }
  bool empty() const { return rows_.empty(); }
  size_t size() const { return empty() ? 0 : rows_.back().total_size; }
  double total_weight() const { return empty() ? 0 : rows_.back().total_weight; }

  const Seat& operator[](size_t index) const {
    const Row& row = *std::ranges::upper_bound(rows_, index, {}, &Row::total_size);
    return (*row.seats)[row.seats->size() - (row.total_size - index)];
  }

 private:
  std::vector<Row> rows_;
};

// A group of the plan that takes calls.
struct RosterGroup {
  double share = 0;
  // Never empty.
  Lineup active{};
  Lineup standing_by{};
};

// Immutable. It shares most of its memory with the one before.
struct Roster {
  Snapshot snapshot;
  // Counts the selector's snapshots.
  uint64_t generation;
  // None if no node passes the filters.
  std::vector<RosterGroup> groups;
  // It is outdated once the selector's epoch differs, or an ejected node is due back.
  uint64_t epoch;
  Deadline expiry;
};

}  // namespace podreg::internal
