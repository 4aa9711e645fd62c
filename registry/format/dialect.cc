#include "registry/format/dialect.h"

#include "absl/strings/ascii.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

constexpr DialectKeys kMicroMu{.name = "micro.mu",
                               .type_label = "micro.mu/type",
                               .selector_prefix = "micro.mu/selector-",
                               .annotation_prefix = "micro.mu/service-",
                               .longest_name = 54,
                               .blanks_on_removal = false};
constexpr DialectKeys kGoMicro{.name = "go.micro",
                               .type_label = "micro",
                               .selector_prefix = "go.micro/",
                               .annotation_prefix = "go.micro/",
                               .longest_name = 63,
                               .blanks_on_removal = true};

bool IsAlphanumeric(char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)); }

}  // namespace

std::string DialectKeys::Selector(std::string_view key_name) const {
  return Cat(selector_prefix, key_name);
}

std::string DialectKeys::Annotation(std::string_view key_name) const {
  return Cat(annotation_prefix, key_name);
}

std::string DialectKeys::LabelSelector(std::string_view key_name) const {
  const std::string type = Cat(type_label, "=", kServiceLabel);
  return key_name.empty() ? type : Cat(type, ",", Selector(key_name), "=", kServiceLabel);
}

absl::Status DialectKeys::CheckName(std::string_view service) const {
  if (service.empty()) return Invalid("the name is empty");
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
  return dialect == Dialect::kGoMicro ? kGoMicro : kMicroMu;
}

absl::StatusOr<Dialect> ParseDialect(std::string_view name) {
  if (name == kMicroMu.name) return Dialect::kMicroMu;
  if (name == kGoMicro.name) return Dialect::kGoMicro;
  return Invalid("there is no dialect ", Quote(name), "; use micro.mu or go.micro");
}

std::string KeyName(std::string_view service) {
  std::string key(service);
  for (char& c : key) {
    if (!IsAlphanumeric(c) && c != '-' && c != '.') c = '_';
  }
  return key;
}

}  // namespace podreg::internal
