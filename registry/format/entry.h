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

// The same as a plain record, or nothing. Its name may be any that gives the key.
std::optional<Record> RecordIn(KeyValue annotation, const DialectKeys& keys);

}  // namespace podreg::internal
