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
    even_ = empty() || (even_ && weight == rows_.back().weight);
    rows_.push_back({std::move(candidates), weight, size() + added,
                     total_weight() + (weight * static_cast<double>(added))});
  }

  const std::vector<Row>& rows() const { return rows_; }
  bool empty() const { return rows_.empty(); }
  // Whether all have one weight.
  bool even() const { return even_; }
  size_t size() const { return empty() ? 0 : rows_.back().total_size; }
  double total_weight() const { return empty() ? 0 : rows_.back().total_weight; }

  const Candidate& operator[](size_t index) const {
    const Row& row = *std::ranges::upper_bound(rows_, index, {}, &Row::total_size);
    return (*row.candidates)[row.candidates->size() - (row.total_size - index)];
  }

  // The candidate at this fraction of the total weight, and its own weight.
  std::pair<const Candidate*, double> At(double fraction) const {
    const double point = fraction * total_weight();
    const auto row =
        std::ranges::upper_bound(rows_.begin(), rows_.end() - 1, point, {}, &Row::total_weight);
    const auto last = static_cast<double>(row->candidates->size() - 1);
    const auto above =
        static_cast<size_t>(std::min(last, (row->total_weight - point) / row->weight));
    return {&(*row->candidates)[above], row->weight};
  }

 private:
  std::vector<Row> rows_;
  bool even_ = true;
};

// A group of the plan.
struct CandidateGroup {
  double share = 0;
  bool is_base = false;
  // Never empty. Each has its part of the group's calls for a weight.
  CandidateList active{};
  // Those in other zones.
  CandidateList standing_by{};
};

// The plan as a picker needs it. Immutable; it shares most of its memory with the one before.
struct PickTable {
  Snapshot snapshot;
  // Those that have a part, and those that have none.
  std::vector<CandidateGroup> groups{};
  std::vector<CandidateGroup> waiting{};
  // Why there is none, as a code and a message: a status must not be shared between threads.
  absl::StatusCode error_code{};
  std::string error{};
  // It is outdated once the selector's epoch differs, or an ejected node is due back.
  uint64_t epoch = 0;
  Deadline expiry{};
};

}  // namespace podreg::internal
