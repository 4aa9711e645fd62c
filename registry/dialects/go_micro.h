// The entry of go-micro's Kubernetes registry: an annotation and a label for each service, which
// have its name in their keys, and one more label for all. Its two dialects differ in the keys.
#pragma once

#include "registry/dialects/dialect.h"

namespace podreg::internal {

struct GoMicroKeys {
  std::string_view name;
  size_t longest_name;
  std::string_view type_label;
  std::string_view selector_prefix;
  std::string_view annotation_prefix;
  // Whether deregistering sets the selector and annotation to "", and does not remove them.
  bool blanks_on_removal;

  std::string Selector(std::string_view key_name) const;
  std::string Annotation(std::string_view key_name) const;
};

inline constexpr GoMicroKeys kMicroMuKeys{.name = "micro.mu",
                                          .longest_name = 54,
                                          .type_label = "micro.mu/type",
                                          .selector_prefix = "micro.mu/selector-",
                                          .annotation_prefix = "micro.mu/service-",
                                          .blanks_on_removal = false};
inline constexpr GoMicroKeys kGoMicroKeys{.name = "go.micro",
                                          .longest_name = 63,
                                          .type_label = "micro",
                                          .selector_prefix = "go.micro/",
                                          .annotation_prefix = "go.micro/",
                                          .blanks_on_removal = true};

// An annotation as a service with at least one node, whose name gives `key_name`.
absl::StatusOr<PackedRecord*> ReadAnnotation(std::string_view key_name, std::string_view text,
                                             RecordDecoder& decoder);

class GoMicroFormat final : public DialectFormat {
 public:
  explicit GoMicroFormat(const GoMicroKeys& keys) : keys_(keys) {}

  std::string_view name() const override { return keys_.name; }
  absl::Status CheckName(std::string_view service) const override;
  std::string LabelSelector(std::string_view key_name) const override;
  StoredEntries Find(const Object& pod) const override;
  EntryReading Read(const Object& pod, const StoredEntry& entry,
                    RecordDecoder& decoder) const override;
  std::optional<Record> Holder(const PodEdit& edit, const std::string& service) const override;
  absl::Status Put(const Record& record, PodEdit& edit) const override;
  absl::Status Remove(const Service& service, const std::string& owner,
                      PodEdit& edit) const override;
  void HoldBack(const PodEdit& edit, PodPatch& patch) const override;

 private:
  const GoMicroKeys keys_;
};

}  // namespace podreg::internal
