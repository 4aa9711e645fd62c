// What a registry keeps of a pod: its entries, decoded. Their text, and the pod's other labels and
// annotations, are dropped as the pod arrives.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "registry/dialects/dialect.h"
#include "registry/format/entry.h"

namespace podreg::internal {

inline constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";

// A Kubernetes node, by a digest of its name. 0 is none.
using MachineId = size_t;
MachineId MachineNamed(std::string_view name);
// The one whose zone the pod takes: none if it has the label itself.
MachineId MachineForZoneOf(const Object& pod);
using ZoneOfMachine = std::function<std::string(MachineId)>;

// An item of a store.
struct DecodedPod {
  struct Slot {
    // A hash of the entry's dialect and key name, which tell it from the pod's others.
    size_t key;
    // Of everything that it was decoded from.
    size_t digest;
    EntryPtr entry;

    bool operator==(const Slot&) const = default;
  };

  // Sorted by key. Never empty.
  absl::InlinedVector<Slot, 1> slots;
  // As MachineForZoneOf.
  MachineId machine = 0;

  // Null if there is none.
  const Slot* Find(size_t key) const;
  // Null if its entries are in that zone already.
  std::shared_ptr<const DecodedPod> MovedTo(std::string_view zone) const;

  std::string_view namespace_name() const { return slots.front().entry->namespace_name(); }
  std::string_view name() const { return slots.front().entry->pod(); }
  // To readers, a pod that takes over another's name is a change to it.
  static std::string_view uid() { return {}; }
  bool SameState(const DecodedPod& other) const {
    return slots == other.slots && machine == other.machine;
  }
};

// Leaves in `record` its nodes as the pod would serve them, distinct and sorted. If it serves none,
// the result says why.
std::string CompleteNodes(PackedRecord& record, const Object& pod);

// Not thread-safe.
class PodDecoder {
 public:
  // It takes the entries under `key_name`, or all if that is empty. `zone_of` may be empty.
  PodDecoder(std::vector<Dialect> dialects, std::string key_name, ZoneOfMachine zone_of = {})
      : dialects_(std::move(dialects)),
        only_key_name_(std::move(key_name)),
        zone_of_(std::move(zone_of)) {}

  // Null if it has no entry. The unchanged entries of `held`, which may be null, are kept.
  std::shared_ptr<const DecodedPod> Decode(const Object& pod, const DecodedPod* held);

 private:
  // What all entries of a pod have in common.
  struct OfPod {
    PackedMetadata keys;
    std::string_view kratos_name;
  };

  EntryPtr DecodeEntry(const Object& pod, const StoredEntry& stored, const EntrySite& site,
                       std::string_view cordon, const OfPod& shared);

  const std::vector<Dialect> dialects_;
  const std::string only_key_name_;
  const ZoneOfMachine zone_of_;
  RecordDecoder records_;
  EntryFactory factory_;
};

}  // namespace podreg::internal
