#include "registry/dialects/dialect.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/base/status.h"
#include "registry/dialects/go_micro.h"
#include "registry/dialects/kratos.h"

namespace podreg::internal {

const DialectFormat& FormatOf(Dialect dialect) {
  // Never destroyed: a global announcement withdraws at exit.
  static const auto* const formats = new std::array<const DialectFormat*, kEveryDialect.size()>{
      new GoMicroFormat(kGoMicroKeys), new GoMicroFormat(kMicroMuKeys), new KratosFormat};
  return *formats->at(static_cast<size_t>(dialect));
}

absl::StatusOr<Dialect> ParseDialect(std::string_view name) {
  for (const Dialect dialect : kEveryDialect) {
    if (name == FormatOf(dialect).name()) return dialect;
  }
  return Invalid("there is no dialect ", Quote(name), "; use micro.mu, go.micro or kratos");
}

bool AnyReadsPorts(std::span<const Dialect> dialects) {
  return std::ranges::any_of(dialects, [](Dialect one) { return FormatOf(one).reads_ports(); });
}

absl::Status CheckNameInAny(std::span<const Dialect> dialects, std::string_view service) {
  if (service.empty()) return Invalid("the name is empty");
  absl::Status status;
  for (const Dialect dialect : dialects) {
    status = FormatOf(dialect).CheckName(service);
    if (status.ok()) break;
  }
  return status;
}

bool HasEntry(const Object& pod, std::string_view service) {
  return std::ranges::any_of(kEveryDialect, [&, key_name = KeyName(service)](Dialect dialect) {
    return std::ranges::count(FormatOf(dialect).Find(pod), key_name, &StoredEntry::key_name) > 0;
  });
}

std::string KeyName(std::string_view service) {
  std::string key(service);
  for (char& c : key) {
    if (!absl::ascii_isalnum(static_cast<unsigned char>(c)) && c != '-' && c != '.') c = '_';
  }
  return key;
}

}  // namespace podreg::internal
