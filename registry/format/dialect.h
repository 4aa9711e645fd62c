// The labels and annotations that make an entry.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/options.h"

namespace podreg::internal {

inline constexpr std::array kEveryDialect{Dialect::kGoMicro, Dialect::kMicroMu, Dialect::kKratos};

// The value of both of go-micro's labels.
inline constexpr std::string_view kServiceLabel = "service";

struct DialectKeys {
  std::string_view name;
  size_t longest_name;
  // The label whose value is the service's name, in a dialect that has one service for each pod.
  // The others have the name in their keys, and the rest of these members.
  std::string_view name_label{};
  std::string_view type_label{};
  std::string_view selector_prefix{};
  std::string_view annotation_prefix{};
  // Whether deregistering sets the selector and annotation to "", and does not remove them.
  bool blanks_on_removal = false;

  // `key_name` comes from KeyName.
  std::string Selector(std::string_view key_name) const;
  std::string Annotation(std::string_view key_name) const;

  // For the pods with an entry under `key_name`, or with any entry if it is empty.
  std::string LabelSelector(std::string_view key_name) const;

  // InvalidArgument unless `service` makes valid Kubernetes keys and labels.
  absl::Status CheckName(std::string_view service) const;
};

const DialectKeys& KeysOf(Dialect dialect);

absl::StatusOr<Dialect> ParseDialect(std::string_view name);

// If so, pods must be read with their ports.
bool HasKratos(std::span<const Dialect> dialects);

// InvalidArgument unless the Kratos dialect can have `value` as a label. `what` names it.
absl::Status CheckLabelValue(std::string_view what, std::string_view value);

// The service's name with every byte that a key cannot hold replaced by '_'.
std::string KeyName(std::string_view service);

}  // namespace podreg::internal
