#include "registry/dialects/pod_edit.h"

#include <algorithm>

namespace podreg::internal {

void ApplyChanges(const PairChanges& changes, std::map<std::string, std::string>& pairs) {
  for (const auto& [key, value] : changes) {
    if (value) {
      pairs[key] = *value;
    } else {
      pairs.erase(key);
    }
  }
}

bool PodPatch::StillApplies(const Object& read, const Object& present) const {
  const auto alike = [](const PairChanges& changes, Object::Pairs a, Object::Pairs b) {
    return std::ranges::all_of(
        changes, [&](const auto& change) { return a.Find(change.first) == b.Find(change.first); });
  };
  return read.uid() == present.uid() && alike(labels, read.labels(), present.labels()) &&
         alike(annotations, read.annotations(), present.annotations());
}

EditedPairs::EditedPairs(Object::Pairs stored) : stored_(stored.size()) {
  for (const auto& [key, value] : stored) {
    stored_.emplace(key, value);
    bytes_ += key.size() + value.size();
  }
}

std::optional<std::string_view> EditedPairs::FindStored(std::string_view key) const {
  const auto found = stored_.find(key);
  return found == stored_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string_view> EditedPairs::Find(std::string_view key) const {
  const auto changed = changes_.find(key);
  return changed == changes_.end() ? FindStored(key) : changed->second;
}

void EditedPairs::Set(std::string_view key, std::optional<std::string_view> value) {
  if (Find(key) == value) return;
  undo_.emplace_back(key, Find(key));
  Assign(key, value);
}

void EditedPairs::UndoTo(size_t edits) {
  for (; undo_.size() > edits; undo_.pop_back()) Assign(undo_.back().first, undo_.back().second);
}

void EditedPairs::Assign(std::string_view key, std::optional<std::string_view> value) {
  if (const auto old = Find(key)) bytes_ -= key.size() + old->size();
  if (value) bytes_ += key.size() + value->size();
  if (value == FindStored(key)) {
    changes_.erase(std::string(key));
  } else {
    changes_[std::string(key)] = value;
  }
}

}  // namespace podreg::internal
