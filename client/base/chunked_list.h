// A sorted list whose copies share their memory, so that a copy for each change stays cheap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

namespace podreg::internal {

// Immutable, so any thread may read it.
template <typename T>
class ChunkedList {
 public:
  // Never empty. Two lists that have the same pointer agree on those items.
  using Chunk = std::shared_ptr<const std::vector<T>>;

  struct Iterator {
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    const Chunk* chunk = nullptr;
    size_t index = 0;

    const T& operator*() const { return (**chunk)[index]; }
    const T* operator->() const { return &**this; }
    Iterator& operator++() {
      if (++index == (*chunk)->size()) *this = {chunk + 1, 0};
      return *this;
    }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    Iterator Previous() const {
      return index > 0 ? Iterator{chunk, index - 1} : Iterator{chunk - 1, chunk[-1]->size() - 1};
    }
    bool operator==(const Iterator&) const = default;
  };

  const std::vector<Chunk>& chunks() const { return chunks_; }
  bool empty() const { return chunks_.empty(); }
  Iterator begin() const { return {chunks_.data(), 0}; }
  Iterator end() const { return {chunks_.data() + chunks_.size(), 0}; }

  // The first item for which `precedes` is false.
  template <typename Predicate>
  Iterator PartitionPoint(const Predicate& precedes) const {
    const auto chunk = std::ranges::partition_point(
        chunks_, [&](const Chunk& items) { return precedes(items->back()); });
    if (chunk == chunks_.end()) return end();
    const auto item = std::ranges::partition_point(**chunk, precedes);
    return {&*chunk, static_cast<size_t>(item - (*chunk)->begin())};
  }

 protected:
  std::vector<Chunk> chunks_;
};

// An edit copies its chunk only if that has been shared, and outdates every iterator. The caller
// keeps the order. Not thread-safe.
template <typename T>
class EditableList : private ChunkedList<T> {
  using List = ChunkedList<T>;
  using List::chunks_;

 public:
  using List::begin, List::end, List::empty, List::PartitionPoint;
  using typename List::Iterator;

  EditableList() = default;
  explicit EditableList(List shared) : List(std::move(shared)), unshared_(chunks_.size()) {}
  EditableList(const EditableList&) = delete;
  EditableList& operator=(const EditableList&) = delete;

  // No later edit changes the result's chunks. Copy it to keep it.
  const List& Share() {
    std::ranges::fill(unshared_, nullptr);
    return *this;
  }

  // The same, and it leaves this list empty.
  List Take() {
    unshared_.clear();
    return std::exchange(static_cast<List&>(*this), {});
  }

  void Insert(Iterator before, T item) {
    if (empty()) return AddChunk(0, {std::move(item)});
    if (before == end()) before = {&chunks_.back(), chunks_.back()->size()};
    const size_t number = NumberOf(before);
    std::vector<T>& items = Edit(number);
    items.insert(items.begin() + static_cast<std::ptrdiff_t>(before.index), std::move(item));
    if (items.size() < Full()) return;
    const auto half = items.begin() + (std::ssize(items) / 2);
    AddChunk(number + 1, {std::make_move_iterator(half), std::make_move_iterator(items.end())});
    items.erase(half, items.end());
    items.shrink_to_fit();
  }

  void Erase(Iterator at) {
    const size_t number = NumberOf(at);
    std::vector<T>& items = Edit(number);
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(at.index));
    if (items.empty()) return RemoveChunk(number);
    JoinWithNextIfSmall(number);
    if (number > 0) JoinWithNextIfSmall(number - 1);
  }

 private:
  // Chunks stay near the square root of the size, where copying the list and a chunk cost alike.
  size_t Full() const { return std::max<size_t>(12, 2 * chunks_.size()); }

  size_t NumberOf(Iterator at) const { return static_cast<size_t>(at.chunk - chunks_.data()); }

  std::vector<T>& Edit(size_t number) {
    if (unshared_[number] == nullptr) {
      auto copy = std::make_shared<std::vector<T>>(*chunks_[number]);
      unshared_[number] = copy.get();
      chunks_[number] = std::move(copy);
    }
    return *unshared_[number];
  }

  void AddChunk(size_t number, std::vector<T> items) {
    auto chunk = std::make_shared<std::vector<T>>(std::move(items));
    unshared_.insert(unshared_.begin() + static_cast<std::ptrdiff_t>(number), chunk.get());
    chunks_.insert(chunks_.begin() + static_cast<std::ptrdiff_t>(number), std::move(chunk));
  }

  void RemoveChunk(size_t number) {
    unshared_.erase(unshared_.begin() + static_cast<std::ptrdiff_t>(number));
    chunks_.erase(chunks_.begin() + static_cast<std::ptrdiff_t>(number));
  }

  void JoinWithNextIfSmall(size_t number) {
    if (number + 1 == chunks_.size()) return;
    const std::vector<T>& next = *chunks_[number + 1];
    if (chunks_[number]->size() + next.size() > Full() / 2) return;
    std::ranges::copy(next, std::back_inserter(Edit(number)));
    RemoveChunk(number + 1);
  }

  // For each chunk: itself while no copy of the list holds it, and else null.
  std::vector<std::vector<T>*> unshared_;
};

}  // namespace podreg::internal
