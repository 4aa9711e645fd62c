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
  void Push(std::span<const Change> batch) {
    // What came out of a merge is never merged again, or the last of it could wait forever.
    const bool exact = merged_.empty() && (queue_.empty() || !queue_is_final_);
    if (exact && queue_.size() + batch.size() <= kExactBacklog) {
      queue_is_final_ = false;
      queue_.insert(queue_.end(), batch.begin(), batch.end());
      return;
    }
    if (empty()) return Seed(batch);
    if (exact) {
      for (const Change& change : queue_) Merge(change);
      queue_.clear();
    }
    for (const Change& change : batch) Merge(change);
  }

  // Adds changes to distinct keys to a backlog that has had nothing else since it was empty.
  void Seed(std::span<const Change> part) {
    queue_.insert(queue_.end(), part.begin(), part.end());
    queue_is_final_ = queue_.size() > kExactBacklog;
  }

  bool empty() const { return queue_.empty() && merged_.empty(); }
  size_t size() const { return queue_.size() + merged_.size(); }

  // Moves out the first change, and those after it for which `belongs(first, next)` holds.
  template <typename Predicate>
  void PopRun(std::vector<Change>& out, Predicate belongs) {
    if (queue_.empty()) ReleaseMerged();
    const size_t first = out.size();
    while (!queue_.empty() && (out.size() == first || belongs(out[first], queue_.front()))) {
      out.push_back(std::move(queue_.front()));
      queue_.pop_front();
    }
  }

  std::vector<Change> PopAll() {
    std::vector<Change> all;
    while (!empty()) PopRun(all, [](const Change&, const Change&) { return true; });
    return all;
  }

 private:
  void Merge(const Change& change) {
    const auto [slot, fresh] = merged_.try_emplace(change.Key(), ++arrivals_, change);
    Change& net = slot->second.second;
    if (!fresh) net.after = change.after;
    if (net.IsEmpty()) merged_.erase(slot);
  }

  void ReleaseMerged() {
    std::vector<std::pair<size_t, Change>> numbered;
    for (auto& [key, slot] : std::exchange(merged_, {})) numbered.push_back(std::move(slot));
    std::ranges::sort(numbered, {}, &std::pair<size_t, Change>::first);
    std::vector<Change> batch;
    batch.reserve(numbered.size());
    for (auto& [arrival, change] : numbered) batch.push_back(std::move(change));
    Change::Order(batch);
    queue_.assign(std::make_move_iterator(batch.begin()), std::make_move_iterator(batch.end()));
    queue_is_final_ = true;
  }

  std::deque<Change> queue_;
  bool queue_is_final_ = false;
  // Everything here comes after everything in the queue.
  absl::flat_hash_map<std::string, std::pair<size_t, Change>> merged_;
  size_t arrivals_ = 0;
};

}  // namespace podreg::internal
