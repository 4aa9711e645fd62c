// The changes that one consumer has yet to receive.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace podreg::internal {

// A consumer that is no further behind than this gets every change.
inline constexpr size_t kExactBacklog = 128;

// Past kExactBacklog, changes to one key merge into the difference between what the consumer last
// received and the present, so its size is bounded by that of the view. Not thread-safe.
//
// A Change has the members `before` and `after`, and these functions:
//   std::string Key() const;                   what it changes
//   bool IsEmpty() const;                      whether `before` and `after` are alike
//   static void Order(std::vector<Change>&);   puts a merged batch in order of delivery
template <typename Change>
class Backlog {
 public:
  // The changes of one batch are to distinct keys.
  void Push(std::span<const Change> batch) {
    if (queue_.size() + merged_count_ + batch.size() <= kExactBacklog) {
      ReleaseMerged();
      queue_.insert(queue_.end(), batch.begin(), batch.end());
      return;
    }
    if (empty()) {
      queue_.assign(batch.begin(), batch.end());
      sealed_ = queue_.size();
      return;
    }
    const auto unsealed = queue_.begin() + static_cast<std::ptrdiff_t>(sealed_);
    std::for_each(unsealed, queue_.end(), [this](const Change& change) { Merge(change); });
    queue_.erase(unsealed, queue_.end());
    for (const Change& change : batch) Merge(change);
    if (merged_.empty()) merged_count_ = 0;
  }

  bool empty() const { return queue_.empty() && merged_.empty(); }
  size_t size() const { return queue_.size() + merged_.size(); }

  // Moves out the first change, and those after it for which `belongs(first, next)` holds.
  template <typename Predicate>
  void PopRun(std::vector<Change>& out, Predicate belongs) {
    if (queue_.empty()) {
      ReleaseMerged();
      sealed_ = queue_.size();
    }
    const size_t first = out.size();
    while (!queue_.empty() && (out.size() == first || belongs(out[first], queue_.front()))) {
      out.push_back(std::move(queue_.front()));
      queue_.pop_front();
      if (sealed_ > 0) --sealed_;
    }
  }

  std::vector<Change> PopAll() {
    std::vector<Change> all;
    while (!empty()) PopRun(all, [](const Change&, const Change&) { return true; });
    return all;
  }

 private:
  struct Merged {
    size_t arrival;
    Change net;
  };

  void Merge(const Change& change) {
    const auto [known, fresh] = merged_.try_emplace(change.Key(), Merged{++merged_count_, change});
    Change& net = known->second.net;
    if (!fresh) net.after = change.after;
    if (net.IsEmpty()) merged_.erase(known);
  }

  void ReleaseMerged() {
    if (merged_.empty()) return;
    std::vector<Merged> arrivals;
    for (auto& [key, merged] : std::exchange(merged_, {})) arrivals.push_back(std::move(merged));
    std::ranges::sort(arrivals, {}, &Merged::arrival);
    std::vector<Change> batch;
    batch.reserve(arrivals.size());
    for (Merged& merged : arrivals) batch.push_back(std::move(merged.net));
    Change::Order(batch);
    std::ranges::move(batch, std::back_inserter(queue_));
    merged_count_ = 0;
  }

  std::deque<Change> queue_;
  // So many at the queue's front are a difference already. They are never merged again, or the
  // last of them could wait forever.
  size_t sealed_ = 0;
  // Everything here comes after everything in the queue.
  absl::flat_hash_map<std::string, Merged> merged_;
  // The changes that went into merged_, each of which leaves the consumer further behind.
  size_t merged_count_ = 0;
};

}  // namespace podreg::internal
