#include "registry/format/entry.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {

AnnotationList FindEntries(const Object& pod, const DialectKeys& keys) {
  const Object::Pairs labels = pod.labels();
  if (labels.Find(keys.type_label) != kServiceLabel) return {};
  // Sorted, so that a pod with thousands of entries does not cost their square.
  absl::InlinedVector<std::string_view, 4> selected;
  for (const auto& [key, value] : labels) {
    if (value != kServiceLabel || !key.starts_with(keys.selector_prefix)) continue;
    selected.push_back(key.substr(keys.selector_prefix.size()));
  }
  if (selected.size() > 1) std::ranges::sort(selected);

  const Object::Pairs annotations = pod.annotations();
  AnnotationList entries;
  for (uint32_t i = 0; i < annotations.size(); ++i) {
    const auto [key, value] = annotations[i];
    if (!value.empty() && key.starts_with(keys.annotation_prefix) &&
        std::ranges::binary_search(selected, key.substr(keys.annotation_prefix.size()))) {
      entries.push_back(i);
    }
  }
  if (entries.size() > 1)
    std::ranges::sort(entries, {}, [&](uint32_t i) { return annotations[i].first; });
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
