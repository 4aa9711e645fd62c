// A pod's labels and annotations, with changes laid over them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "podreg/client/object.h"

namespace podreg::internal {

// A key without a value is removed.
using PairChanges = std::map<std::string, std::optional<std::string>, std::less<>>;

void ApplyChanges(const PairChanges& changes, std::map<std::string, std::string>& pairs);

struct PodPatch {
  PairChanges labels;
  PairChanges annotations;

  bool empty() const { return labels.empty() && annotations.empty(); }

  // Whether a patch that was made for `read` may be applied to `present`.
  bool StillApplies(const Object& read, const Object& present) const;
};

// The labels, or the annotations. An absent key reads as empty.
class EditedPairs {
 public:
  explicit EditedPairs(Object::Pairs stored);

  std::string_view Stored(std::string_view key) const { return FindStored(key).value_or(""); }
  std::string_view Get(std::string_view key) const { return Find(key).value_or(""); }
  void Set(std::string_view key, std::optional<std::string_view> value);

  const PairChanges& changes() const { return changes_; }
  // Of all keys and values.
  size_t bytes() const { return bytes_; }

  // Counts the calls of Set that changed something.
  size_t edits() const { return undo_.size(); }
  void UndoTo(size_t edits);

 private:
  std::optional<std::string_view> FindStored(std::string_view key) const;
  std::optional<std::string_view> Find(std::string_view key) const;
  void Assign(std::string_view key, std::optional<std::string_view> value);

  absl::flat_hash_map<std::string_view, std::string_view> stored_;
  PairChanges changes_;
  size_t bytes_ = 0;
  // What each edit replaced.
  std::vector<std::pair<std::string, std::optional<std::string>>> undo_;
};

struct PodEdit {
  // It must outlive this.
  const Object& pod;
  EditedPairs labels{pod.labels()};
  EditedPairs annotations{pod.annotations()};
};

}  // namespace podreg::internal
