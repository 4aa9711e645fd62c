// The entry of Kratos's Kubernetes registry: one service for each pod, in three labels and two
// annotations. It stores no address, as readers take the pod's IP and its declared ports.
#pragma once

#include "registry/dialects/dialect.h"

namespace podreg::internal {

// The service that Kratos's clients find on the pod. Empty if there is none.
std::string_view KratosNameOn(const Object& pod);

class KratosFormat final : public DialectFormat {
 public:
  std::string_view name() const override { return "kratos"; }
  bool reads_ports() const override { return true; }
  absl::Status CheckName(std::string_view service) const override;
  std::string LabelSelector(std::string_view key_name) const override;
  StoredEntries Find(const Object& pod) const override;
  EntryReading Read(const Object& pod, const StoredEntry& entry,
                    RecordDecoder& decoder) const override;
  absl::Status Check(const Service& service) const override;
  absl::Status CheckTogether(std::span<const Service> services) const override;
  std::optional<Record> Holder(const PodEdit& edit, const std::string& service) const override;
  absl::Status Put(const Record& record, PodEdit& edit) const override;
  absl::Status Remove(const Service& service, const std::string& owner,
                      PodEdit& edit) const override;
};

}  // namespace podreg::internal
