// The labels and annotations that make an entry.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/options.h"

namespace podreg::internal {

// The value of both labels.
inline constexpr std::string_view kServiceLabel = "service";

struct DialectKeys {
  std::string_view name;
  std::string_view type_label;
  std::string_view selector_prefix;
  std::string_view annotation_prefix;
  size_t longest_name;
  // Whether deregistering sets the selector and annotation to "", and does not remove them.
  bool blanks_on_removal;

  // `key_name` comes from KeyName.
  std::string Selector(std::string_view key_name) const;
  std::string Annotation(std::string_view key_name) const;

  // For the pods with an entry under `key_name`, or with any entry if it is empty.
  std::string LabelSelector(std::string_view key_name) const;

  // InvalidArgument unless `service` makes valid Kubernetes keys.
  absl::Status CheckName(std::string_view service) const;
};

const DialectKeys& KeysOf(Dialect dialect);

absl::StatusOr<Dialect> ParseDialect(std::string_view name);

// The service's name with every byte that a key cannot hold replaced by '_'.
std::string KeyName(std::string_view service);

}  // namespace podreg::internal
