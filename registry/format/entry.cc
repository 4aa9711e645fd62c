#include "registry/format/entry.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {

bool HasEntry(const Object& pod, std::string_view service) {
  const std::string key_name = KeyName(service);
  return std::ranges::any_of(kEveryDialect, [&](Dialect dialect) {
    const DialectKeys& keys = KeysOf(dialect);
    if (!keys.name_label.empty()) return pod.labels().Find(keys.name_label) == key_name;
    return !pod.annotations().Find(keys.Annotation(key_name)).value_or("").empty();
  });
}

absl::InlinedVector<EntryParts, 2> FindEntries(const Object& pod, const DialectKeys& keys) {
  absl::InlinedVector<EntryParts, 2> halves;
  for (const auto& [key, value] : pod.labels()) {
    if (value != kServiceLabel || !key.starts_with(keys.selector_prefix)) continue;
    halves.push_back({.key_name = key.substr(keys.selector_prefix.size()), .selected = true});
  }
  for (const auto& [key, value] : pod.annotations()) {
    if (value.empty() || !key.starts_with(keys.annotation_prefix)) continue;
    halves.push_back(
        {.key_name = key.substr(keys.annotation_prefix.size()), .annotation = {key, value}});
  }
  // Sorted, so that a pod with thousands of entries does not cost their square.
  std::ranges::sort(halves, {}, &EntryParts::key_name);
  absl::InlinedVector<EntryParts, 2> entries;
  for (const EntryParts& half : halves) {
    if (entries.empty() || entries.back().key_name != half.key_name) entries.push_back(half);
    if (half.selected) {
      entries.back().selected = true;
    } else {
      entries.back().annotation = half.annotation;
    }
  }
  return entries;
}

absl::StatusOr<PackedRecord*> ReadEntry(KeyValue annotation, const DialectKeys& keys,
                                        RecordDecoder& decoder) {
  PODREG_ASSIGN_OR_RETURN(PackedRecord* const record, decoder.Decode(annotation.second));
  const std::string_view key_name = annotation.first.substr(keys.annotation_prefix.size());
  if (record->name != key_name && KeyName(record->name) != key_name) {
    return absl::DataLossError(Cat("the name ", Quote(record->name), " does not give this key"));
  }
  std::erase_if(record->nodes, [](const PackedNode& node) { return node.address.empty(); });
  if (record->nodes.empty()) return absl::DataLossError("it has no node with an address");
  return record;
}

std::optional<Record> RecordIn(KeyValue annotation, const DialectKeys& keys) {
  RecordDecoder decoder;
  const auto record = ReadEntry(annotation, keys, decoder);
  return record.ok() ? std::optional((*record)->ToRecord()) : std::nullopt;
}

}  // namespace podreg::internal
