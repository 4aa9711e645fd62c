// The one way in to RapidJSON, with accessors that treat a missing or mistyped value as empty.
#pragma once

// A private namespace keeps a host's own copy of RapidJSON, of any version, apart from this one.
#define RAPIDJSON_NAMESPACE podreg_rapidjson
// The iterator class has comparisons that C++20 finds ambiguous.
#define RAPIDJSON_NOMEMBERITERATORCLASS

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "rapidjson/document.h"
#include "rapidjson/writer.h"

namespace podreg::internal {

namespace rapidjson = ::podreg_rapidjson;

using Json = rapidjson::Value;

// A null value if `object` has no such member.
const Json& Member(const Json& object, std::string_view key);

inline std::string_view Text(const Json& value) {
  return value.IsString() ? std::string_view(value.GetString(), value.GetStringLength()) : "";
}

inline std::span<const Json> Items(const Json& value) {
  return value.IsArray() ? std::span(value.Begin(), value.Size()) : std::span<const Json>();
}

inline std::span<const Json::Member> Members(const Json& value) {
  if (!value.IsObject()) return {};
  return {value.MemberBegin(), value.MemberCount()};
}

inline int32_t Int32(const Json& value) { return value.IsInt() ? value.GetInt() : 0; }

// Parses any depth safely, and reuses its memory from one text to the next.
class JsonParser {
 public:
  JsonParser() : pool_(arena_.data(), arena_.size()), document_(&pool_, kStackBytes, &pool_) {}

  // The value lasts until the next call. The error never quotes the text.
  absl::StatusOr<const Json*> Parse(std::string_view text) {
    return ParseInPlace(text_.assign(text));
  }

  // The value's strings point into `text`, each where it started.
  absl::StatusOr<const Json*> ParseInPlace(std::string& text);
  // The same, but each number becomes a string, as it was written.
  absl::StatusOr<const Json*> ParseWithNumbersAsText(std::string& text);

 private:
  template <unsigned kFlags>
  absl::StatusOr<const Json*> ParseWith(std::string& text);

  using Pool = rapidjson::MemoryPoolAllocator<>;
  static constexpr size_t kStackBytes = 512;

  std::string text_;
  alignas(std::max_align_t) std::array<char, 8192> arena_;
  Pool pool_;
  // Its stacks are in the pool too, so a small text is parsed with no allocation.
  rapidjson::GenericDocument<rapidjson::UTF8<>, Pool, Pool> document_;
};

// Writes compact JSON. Every call returns the writer, so that they chain.
class JsonWriter {
 public:
  JsonWriter() : writer_(buffer_) {}

  JsonWriter& BeginObject() { return Chain(writer_.StartObject()); }
  JsonWriter& EndObject() { return Chain(writer_.EndObject()); }
  JsonWriter& BeginArray() { return Chain(writer_.StartArray()); }
  JsonWriter& EndArray() { return Chain(writer_.EndArray()); }
  JsonWriter& Key(std::string_view key) { return String(key); }
  JsonWriter& String(std::string_view text);
  JsonWriter& Int(int64_t number) { return Chain(writer_.Int64(number)); }
  JsonWriter& Bool(bool value) { return Chain(writer_.Bool(value)); }
  JsonWriter& Null() { return Chain(writer_.Null()); }
  // `json` must be one valid value.
  JsonWriter& Raw(std::string_view json);
  JsonWriter& Field(std::string_view key, std::string_view text) { return Key(key).String(text); }
  template <typename Pairs>
  JsonWriter& Strings(const Pairs& pairs) {
    BeginObject();
    for (const auto& [key, text] : pairs) Field(key, text);
    return EndObject();
  }

  std::string str() const { return {buffer_.GetString(), buffer_.GetSize()}; }

 private:
  // A write to memory does not fail.
  JsonWriter& Chain(bool /*written*/) { return *this; }

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_;
};

}  // namespace podreg::internal
