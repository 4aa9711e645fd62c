// How entries are stored in a pod's labels and annotations. Each dialect knows its own rules.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "podreg/registry/options.h"
#include "registry/dialects/pod_edit.h"
#include "registry/format/decode.h"

namespace podreg::internal {

inline constexpr std::array kEveryDialect{Dialect::kGoMicro, Dialect::kMicroMu, Dialect::kKratos};

// What a pod has under one key name, before it is read. It points into the pod.
struct StoredEntry {
  std::string_view key_name{};
  // Of all that is read from the pod for it, but for the pod's status.
  size_t digest = 0;
  // These are for the dialect that found it.
  std::string_view text{};
  bool has_own_label = false;
  bool has_type_label = false;
};

using StoredEntries = absl::InlinedVector<StoredEntry, 2>;

struct EntryReading {
  // Its nodes are yet to be completed. It lasts until its decoder reads the next. Null if the entry
  // cannot be read.
  PackedRecord* record = nullptr;
  // Why it does not count, if it does not.
  std::string fault{};
  // For the log, if someone meant it as an entry and some reader cannot take it.
  std::string warning{};
};

class DialectFormat {
 public:
  virtual ~DialectFormat() = default;

  virtual std::string_view name() const = 0;
  // Whether it needs the ports that a pod declares.
  virtual bool reads_ports() const { return false; }
  // InvalidArgument unless `service`, which is not empty, makes valid keys and labels.
  virtual absl::Status CheckName(std::string_view service) const = 0;
  // For the pods with an entry under `key_name`, or with any entry if it is empty.
  virtual std::string LabelSelector(std::string_view key_name) const = 0;

  virtual StoredEntries Find(const Object& pod) const = 0;
  virtual EntryReading Read(const Object& pod, const StoredEntry& entry,
                            RecordDecoder& decoder) const = 0;

  // What it refuses whatever the pod holds, beside a name: of one service, and of several at once.
  virtual absl::Status Check(const Service& /*service*/) const { return absl::OkStatus(); }
  virtual absl::Status CheckTogether(std::span<const Service> /*services*/) const {
    return absl::OkStatus();
  }
  // The valid record that a write of `service` would meet. It may be another service's.
  virtual std::optional<Record> Holder(const PodEdit& edit, const std::string& service) const = 0;
  // The record's nodes must be complete.
  virtual absl::Status Put(const Record& record, PodEdit& edit) const = 0;
  // As Draft::Remove.
  virtual absl::Status Remove(const Service& service, const std::string& owner,
                              PodEdit& edit) const = 0;
  // Takes out of `patch`, which has the changes of `edit`, what must wait for a second patch.
  virtual void HoldBack(const PodEdit& /*edit*/, PodPatch& /*patch*/) const {}
};

const DialectFormat& FormatOf(Dialect dialect);

absl::StatusOr<Dialect> ParseDialect(std::string_view name);

bool AnyReadsPorts(std::span<const Dialect> dialects);

// InvalidArgument unless one of the dialects can have a service of this name.
absl::Status CheckNameInAny(std::span<const Dialect> dialects, std::string_view service);

// Whether the pod has any part of an entry under the key that `service` gives, in any dialect.
bool HasEntry(const Object& pod, std::string_view service);

// The service's name with every byte that a key cannot hold replaced by '_'.
std::string KeyName(std::string_view service);

}  // namespace podreg::internal
