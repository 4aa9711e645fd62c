// Finding and reading the entries of a pod.
#pragma once

#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "podreg/client/object.h"
#include "registry/format/decode.h"
#include "registry/format/dialect.h"

namespace podreg::internal {

// What a pod has under one key name.
struct EntryParts {
  std::string_view key_name{};
  bool selected = false;
  // Empty if it is missing.
  KeyValue annotation{};
};

// Whether the pod has an entry under the key that `service` gives, in any dialect.
bool HasEntry(const Object& pod, std::string_view service);

// For go-micro's dialects, as are the functions below: each key name that has its label or a
// non-empty annotation, in order.
absl::InlinedVector<EntryParts, 2> FindEntries(const Object& pod, const DialectKeys& keys);

// The annotation as a service with at least one node, under the key that its name gives.
absl::StatusOr<PackedRecord*> ReadEntry(KeyValue annotation, const DialectKeys& keys,
                                        RecordDecoder& decoder);

// The same as a plain record, or nothing. Its name may be any that gives the key.
std::optional<Record> RecordIn(KeyValue annotation, const DialectKeys& keys);

}  // namespace podreg::internal
