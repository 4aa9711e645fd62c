#include "client/base/json.h"

#include "client/base/strings.h"
#include "rapidjson/error/en.h"

namespace podreg::internal {

const Json& Member(const Json& object, std::string_view key) {
  static const auto* const null = new Json;
  for (const Json::Member& member : Members(object)) {
    if (Text(member.name) == key) return member.value;
  }
  return *null;
}

template <unsigned kFlags>
absl::StatusOr<const Json*> JsonParser::ParseWith(std::string& text) {
  // RapidJSON would take a NUL for the end of the text and ignore the rest.
  if (text.find('\0') != std::string::npos) {
    return absl::DataLossError("not valid JSON: it holds a NUL byte");
  }
  document_.SetNull();
  pool_.Clear();
  // Recursion is faster, and a short text cannot nest deep enough to harm the stack.
  constexpr size_t kShortText = 1024;
  text.size() <= kShortText
      ? document_.ParseInsitu<kFlags>(text.data())
      : document_.ParseInsitu<kFlags | rapidjson::kParseIterativeFlag>(text.data());
  if (document_.HasParseError()) {
    return absl::DataLossError(Cat("not valid JSON at byte ", document_.GetErrorOffset(), ": ",
                                   rapidjson::GetParseError_En(document_.GetParseError())));
  }
  return &document_;
}

absl::StatusOr<const Json*> JsonParser::ParseInPlace(std::string& text) {
  return ParseWith<rapidjson::kParseDefaultFlags>(text);
}

absl::StatusOr<const Json*> JsonParser::ParseWithNumbersAsText(std::string& text) {
  return ParseWith<rapidjson::kParseNumbersAsStringsFlag>(text);
}

JsonWriter& JsonWriter::String(std::string_view text) {
  const auto size = static_cast<rapidjson::SizeType>(text.size());
  return Chain(writer_.String(text.empty() ? "" : text.data(), size));
}

JsonWriter& JsonWriter::Raw(std::string_view json) {
  return Chain(writer_.RawValue(json.data(), json.size(), rapidjson::kObjectType));
}

}  // namespace podreg::internal
