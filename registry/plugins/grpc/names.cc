#include "registry/plugins/grpc/names.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/base/reporting.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// By Kind.
constexpr std::array<std::string_view, 5> kPrefixes{"podreg:base", "podreg:group ", "podreg:nodes ",
                                                    "podreg:fallback ", "podreg: "};
constexpr std::string_view kSeparator = " | ";
constexpr std::string_view kEjection = " eject ";

// gRPC 1.51 pastes a cluster's name into JSON as it is.
std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text),
                             {{"%", "%25"}, {"\"", "%22"}, {"\\", "%5C"}, {"|", "%7C"}});
}

std::string Unescaped(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text),
                             {{"%25", "%"}, {"%22", "\""}, {"%5C", "\\"}, {"%7C", "|"}});
}

}  // namespace

ResourceName ResourceName::OfGroup(const std::string& target, const EndpointGroup& group) {
  if (!group.version) return {Kind::kGroup, target, "others"};
  return {Kind::kGroup, target, Cat(group.stands_by ? "?" : "@", LabelOf(*group.version))};
}

ResourceName ResourceName::OfFault(const std::string& target, const absl::Status& fault) {
  return {Kind::kFault, target,
          absl::StrReplaceAll(Printable(ToStd(fault.message()), 400), {{"\"", "'"}})};
}

ResourceName ResourceName::Parse(const std::string& text) {
  const size_t end = text.find(kSeparator);
  for (size_t kind = 0; kind < kPrefixes.size() && end != std::string::npos; ++kind) {
    const std::string_view head = std::string_view(text).substr(0, end);
    if (!head.starts_with(kPrefixes.at(kind))) continue;
    const ResourceName name{static_cast<Kind>(kind),
                            Unescaped(text.substr(end + kSeparator.size())),
                            Unescaped(head.substr(kPrefixes.at(kind).size()))};
    if (name.ToString() == text) return name;
  }
  return {.target = text};
}

ResourceName ResourceName::With(const Ejection& ejection) const {
  return {kind, target, Cat(label, kEjection, ejection.failing, "/", ejection.most)};
}

Ejection ResourceName::TakeEjection() {
  const size_t start = label.rfind(kEjection);
  if (start == std::string::npos) return {};
  const std::pair<std::string, std::string> numbers =
      absl::StrSplit(label.substr(start + kEjection.size()), '/');
  label.resize(start);
  Ejection ejection;
  const bool is_valid = absl::SimpleAtoi(numbers.first, &ejection.failing) &&
                        absl::SimpleAtoi(numbers.second, &ejection.most) && ejection.failing >= 0 &&
                        ejection.failing <= 100 && ejection.most <= 100;
  return is_valid ? ejection : Ejection();
}

std::string ResourceName::ToString() const {
  if (kind == Kind::kBase && Escaped(target) == target) return target;
  return Cat(kPrefixes.at(static_cast<size_t>(kind)), kind == Kind::kBase ? "" : Escaped(label),
             kSeparator, Escaped(target));
}

}  // namespace podreg::internal
