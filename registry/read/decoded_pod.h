// What a registry keeps of a pod: its entries, decoded. Their text, and the pod's other labels and
// annotations, are dropped as the pod arrives.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "registry/format/dialect.h"
#include "registry/format/live_entry.h"

namespace podreg::internal {

// What stands in an entry's way, apart from its pod's state. Most entries have none.
struct EntryFaults {
  bool readable = true;
  // If it is not readable, the name as its key spells it.
  std::string service{};
  // Why it is no entry: a part is missing, or cannot be read.
  std::string malformed{};
  // For the log, if it has its labels and cannot be read.
  std::string warning{};
  // The cordon's reason.
  std::string cordon{};
  // Why none of its nodes is left: the fence, no IP, or no port.
  std::string no_nodes{};
  // Of its text alone.
  size_t text_digest = 0;
};

struct DecodedEntry {
  // Null if it is malformed, or has no nodes.
  LiveEntryPtr nodes{};
  std::shared_ptr<const EntryFaults> faults{};
  // A hash of its key name. With the dialect, it tells the entry from the pod's others.
  size_t key = 0;
  Dialect dialect = Dialect::kMicroMu;
  // Of everything that it was decoded from.
  size_t digest = 0;

  auto place() const { return std::pair(dialect, key); }
};

// As an Object, it has only the pod's identity and state.
struct DecodedPod : Object {
  using Entries = absl::InlinedVector<DecodedEntry, 1>;

  DecodedPod(const ObjectFields& fields, Entries decoded)
      : Object(fields), entries(std::move(decoded)) {}

  // The entry in the place of `other`. Null if there is none.
  const DecodedEntry* Counterpart(const DecodedEntry& other) const;

  // Sorted by place.
  Entries entries;
};

using DecodedPodPtr = std::shared_ptr<const DecodedPod>;

// Not thread-safe.
class PodDecoder {
 public:
  // It takes the entries for `service`, or all if that is empty.
  PodDecoder(std::vector<Dialect> dialects, std::string_view service)
      : dialects_(std::move(dialects)), only_key_name_(KeyName(service)) {}

  // `held` is the same pod as it was, or null. Its unchanged entries are not decoded again.
  DecodedPodPtr Decode(const Object& pod, const DecodedPod* held);

 private:
  void DecodeEntry(const Object& pod, const StoredEntry& stored, std::string_view zone,
                   std::string_view cordon, DecodedEntry& entry);

  const std::vector<Dialect> dialects_;
  const std::string only_key_name_;
  RecordDecoder records_;
  LiveEntryFactory factory_;
};

}  // namespace podreg::internal
