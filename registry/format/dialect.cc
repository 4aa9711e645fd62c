#include "registry/format/dialect.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/base/status.h"
#include "registry/format/kratos.h"

namespace podreg::internal {
namespace {

constexpr DialectKeys kMicroMu{.name = "micro.mu",
                               .longest_name = 54,
                               .type_label = "micro.mu/type",
                               .selector_prefix = "micro.mu/selector-",
                               .annotation_prefix = "micro.mu/service-",
                               .blanks_on_removal = false};
constexpr DialectKeys kGoMicro{.name = "go.micro",
                               .longest_name = 63,
                               .type_label = "micro",
                               .selector_prefix = "go.micro/",
                               .annotation_prefix = "go.micro/",
                               .blanks_on_removal = true};
constexpr DialectKeys kKratos{.name = "kratos", .longest_name = 63, .name_label = kKratosName};

bool IsAlphanumeric(char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)); }

}  // namespace

std::string DialectKeys::Selector(std::string_view key_name) const {
  return Cat(selector_prefix, key_name);
}

std::string DialectKeys::Annotation(std::string_view key_name) const {
  return Cat(annotation_prefix, key_name);
}

std::string DialectKeys::LabelSelector(std::string_view key_name) const {
  if (!name_label.empty()) {
    // Kratos deregisters by setting the label to "".
    return key_name.empty() ? Cat(name_label, ",", name_label, "!=")
                            : Cat(name_label, "=", key_name);
  }
  const std::string type = Cat(type_label, "=", kServiceLabel);
  return key_name.empty() ? type : Cat(type, ",", Selector(key_name), "=", kServiceLabel);
}

absl::Status DialectKeys::CheckName(std::string_view service) const {
  if (service.empty()) return Invalid("the name is empty");
  if (!name_label.empty()) return CheckLabelValue("the name", service);
  if (service.size() > longest_name) {
    return Invalid("the name has ", service.size(), " bytes, and the ", name, " dialect allows ",
                   longest_name);
  }
  const bool starts_the_key = selector_prefix.ends_with('/');
  if (IsAlphanumeric(service.back()) && (!starts_the_key || IsAlphanumeric(service.front()))) {
    return absl::OkStatus();
  }
  return Invalid("the name makes no valid key in the ", name, " dialect: it must ",
                 starts_the_key ? "begin and " : "", "end with an ASCII letter or digit");
}

const DialectKeys& KeysOf(Dialect dialect) {
  if (dialect == Dialect::kKratos) return kKratos;
  return dialect == Dialect::kGoMicro ? kGoMicro : kMicroMu;
}

absl::StatusOr<Dialect> ParseDialect(std::string_view name) {
  for (const Dialect dialect : kEveryDialect) {
    if (name == KeysOf(dialect).name) return dialect;
  }
  return Invalid("there is no dialect ", Quote(name), "; use micro.mu, go.micro or kratos");
}

bool HasKratos(std::span<const Dialect> dialects) {
  return std::ranges::count(dialects, Dialect::kKratos) > 0;
}

absl::Status CheckLabelValue(std::string_view what, std::string_view value) {
  if (value.empty() || (value.size() <= kKratos.longest_name && KeyName(value) == value &&
                        IsAlphanumeric(value.front()) && IsAlphanumeric(value.back()))) {
    return absl::OkStatus();
  }
  return Invalid(what, " ", Quote(value),
                 " is no label value, which the kratos dialect needs: use at most ",
                 kKratos.longest_name,
                 " ASCII letters, digits, '-', '_' and '.', with a letter or digit at each end");
}

std::string KeyName(std::string_view service) {
  std::string key(service);
  for (char& c : key) {
    if (!IsAlphanumeric(c) && c != '-' && c != '.') c = '_';
  }
  return key;
}

}  // namespace podreg::internal
