// Finding and reading the entries of a pod.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "registry/format/decode.h"
#include "registry/format/dialect.h"
#include "watcher/cache/pod_map.h"

namespace podreg::internal {

// The non-empty annotations that have both of their labels.
AnnotationList FindEntries(const Object& pod, const DialectKeys& keys);

// The annotation as a service with at least one node, under the key that its name gives.
absl::StatusOr<PackedRecord*> ReadEntry(KeyValue annotation, const DialectKeys& keys,
                                        RecordDecoder& decoder);

// The record of the valid entry under the key that `service` gives. It may have another name.
std::optional<Record> StoredRecord(const Object& pod, Dialect dialect, std::string_view service);

}  // namespace podreg::internal
