#include <charconv>

#include "absl/strings/match.h"
#include "client/status.h"
#include "registry/codec.h"
#include "registry/node.h"

namespace podreg::internal {
namespace {

// Unwinds out of the recursive readers. It never leaves this file.
struct Malformed {
  std::string cause;
};

bool Is(const Json::Member& member, std::string_view key) {
  const std::string_view name = Text(member.name);
  return name.size() == key.size() &&
         (name == key || absl::EqualsIgnoreCase(ToAbsl(name), ToAbsl(key)));
}

void Require(bool right_type, const Json& value, std::string_view what, const char* type) {
  if (!right_type && !value.IsNull()) throw Malformed{Cat(what, " is not ", type)};
}

std::span<const Json::Member> Fields(const Json& value, std::string_view what) {
  Require(value.IsObject(), value, what, "an object");
  return Members(value);
}

void Read(const Json::Member& member, std::string& out) {
  if (member.value.IsString()) {
    out = Text(member.value);
  } else if (!member.value.IsNull()) {
    throw Malformed{Cat(Quote(Text(member.name)), " is not a string")};
  }
}

void Read(const Json::Member& member, Metadata& out) {
  for (const auto& pair : Fields(member.value, "metadata")) {
    Read(pair, out.emplace_hint(out.end(), Text(pair.name), "")->second);
  }
}

template <typename T, typename ReadItem>
void ReadList(const Json::Member& member, std::vector<T>& out, ReadItem read) {
  Require(member.value.IsArray(), member.value, Text(member.name), "an array");
  out.clear();
  for (const Json& item : Items(member.value)) {
    if (!item.IsNull()) out.push_back(read(item));
  }
}

Value ReadValue(const Json& json, size_t depth) {
  if (depth > kMaxValueDepth) {
    throw Malformed{Cat("values nest deeper than the limit of ", kMaxValueDepth)};
  }
  Value value;
  for (const auto& field : Fields(json, "a value")) {
    if (Is(field, "name")) Read(field, value.name);
    if (Is(field, "type")) Read(field, value.type);
    if (Is(field, "values")) {
      ReadList(field, value.values, [&](const Json& item) { return ReadValue(item, depth + 1); });
    }
  }
  return value;
}

Endpoint ReadEndpoint(const Json& json) {
  Endpoint endpoint;
  for (const auto& field : Fields(json, "an endpoint")) {
    if (field.value.IsNull()) continue;
    if (Is(field, "name")) Read(field, endpoint.name);
    if (Is(field, "request")) endpoint.request = ReadValue(field.value, 1);
    if (Is(field, "response")) endpoint.response = ReadValue(field.value, 1);
    if (Is(field, "metadata")) Read(field, endpoint.metadata);
  }
  return endpoint;
}

Node ReadNode(const Json& json) {
  Node node;
  int32_t port = 0;
  for (const auto& field : Fields(json, "a node")) {
    if (Is(field, "id")) Read(field, node.id);
    if (Is(field, "address")) Read(field, node.address);
    if (Is(field, "metadata")) Read(field, node.metadata);
    if (Is(field, "port")) port = Int32(field.value);
  }
  // go-micro 1.7 and older keep the port apart.
  if (port > 0 && !SplitAddress(node.address)) {
    node.address = JoinHostPort(node.address, std::to_string(port));
  }
  return node;
}

Record ReadRecord(const Json& json) {
  Record record;
  Service& service = record.service;
  for (const auto& field : Fields(json, "it")) {
    if (Is(field, "name")) Read(field, service.name);
    if (Is(field, "version")) Read(field, service.version);
    if (Is(field, "metadata")) Read(field, service.metadata);
    if (Is(field, "endpoints")) ReadList(field, service.endpoints, ReadEndpoint);
    if (Is(field, "nodes")) ReadList(field, service.nodes, ReadNode);
    if (Is(field, "podreg") && Member(field.value, "restarts").IsInt64()) {
      record.stamp = Stamp{.restarts = Member(field.value, "restarts").GetInt64(),
                           .owner = std::string(Text(Member(field.value, "owner")))};
    }
  }
  return record;
}

// Go reads half of a surrogate pair as U+FFFD. RapidJSON refuses it or makes invalid UTF-8.
std::string ReplaceLoneSurrogates(std::string text) {
  constexpr size_t kLength = 6;
  const auto half_at = [&](size_t at) {
    unsigned code = 0;
    if (at + kLength <= text.size() && text.compare(at, 2, "\\u") == 0) {
      std::from_chars(&text[at + 2], &text[at + kLength], code, 16);
    }
    return code & 0xFC00U;
  };
  for (size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    const unsigned half = half_at(at);
    if (half == 0xD800 && half_at(at + kLength) == 0xDC00) {
      at += kLength;
    } else if (half == 0xD800 || half == 0xDC00) {
      text.replace(at, kLength, "\\ufffd");
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<Record> DecodeRecord(std::string_view text, JsonParser& parser) {
  const bool has_escapes = text.find("\\u") != std::string_view::npos;
  PODREG_ASSIGN_OR_RETURN(
      const Json* json,
      has_escapes ? parser.Parse(ReplaceLoneSurrogates(std::string(text))) : parser.Parse(text));
  try {
    return ReadRecord(*json);
  } catch (const Malformed& malformed) {
    return absl::DataLossError("not a service: " + malformed.cause);
  }
}

}  // namespace podreg::internal
