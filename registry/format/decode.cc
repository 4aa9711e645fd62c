#include "registry/format/decode.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/match.h"
#include "client/base/host_port.h"
#include "client/base/status.h"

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

[[noreturn]] void Refuse(std::string_view what, std::string_view type) {
  throw Malformed{Cat(what, " is not ", type)};
}

std::span<const Json::Member> Fields(const Json& value, std::string_view what) {
  if (!value.IsObject() && !value.IsNull()) Refuse(what, "an object");
  return Members(value);
}

std::string_view String(const Json::Member& member) {
  if (!member.value.IsString() && !member.value.IsNull()) {
    Refuse(Quote(Text(member.name)), "a string");
  }
  return Text(member.value);
}

void Read(const Json::Member& member, std::string& out) {
  if (!member.value.IsNull()) out = String(member);
}

void Read(const Json::Member& member, PackedMetadata& out) {
  for (const auto& pair : Fields(member.value, "metadata"))
    out.Append(Text(pair.name), String(pair));
}

// Each item that `out` already has lends its memory, so `read` must overwrite all of it.
template <typename T, typename ReadItem>
void ReadList(const Json::Member& member, std::vector<T>& out, ReadItem read) {
  if (!member.value.IsArray() && !member.value.IsNull()) Refuse(Text(member.name), "an array");
  size_t count = 0;
  for (const Json& item : Items(member.value)) {
    if (item.IsNull()) continue;
    if (count == out.size()) out.emplace_back();
    read(item, out[count++]);
  }
  out.resize(count);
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
      ReadList(field, value.values,
               [&](const Json& item, Value& out) { out = ReadValue(item, depth + 1); });
    }
  }
  return value;
}

void ReadEndpoint(const Json& json, Endpoint& endpoint) {
  endpoint = {};
  PackedMetadata metadata;
  for (const auto& field : Fields(json, "an endpoint")) {
    if (field.value.IsNull()) continue;
    if (Is(field, "name")) Read(field, endpoint.name);
    if (Is(field, "request")) endpoint.request = ReadValue(field.value, 1);
    if (Is(field, "response")) endpoint.response = ReadValue(field.value, 1);
    if (Is(field, "metadata")) Read(field, metadata);
  }
  metadata.Normalize();
  Unpack(metadata.text, endpoint.metadata);
}

void ReadNode(const Json& json, PackedNode& node) {
  for (std::string* text : {&node.id, &node.address, &node.metadata.text}) text->clear();
  int32_t port = 0;
  for (const auto& field : Fields(json, "a node")) {
    if (Is(field, "id")) Read(field, node.id);
    if (Is(field, "address")) Read(field, node.address);
    if (Is(field, "metadata")) Read(field, node.metadata);
    if (Is(field, "port")) port = Int32(field.value);
  }
  node.metadata.Normalize();
  // go-micro 1.7 and older keep the port apart.
  if (port > 0 && !SplitAddress(node.address)) {
    node.address = JoinHostPort(node.address, std::to_string(port));
  }
}

// The JSON array that `text` starts with, by its brackets alone. Empty if it never closes.
std::string_view LeadingArray(std::string_view text) {
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == '[') {
      ++depth;
    } else if (text[at] == ']' && --depth == 0) {
      return text.substr(0, at + 1);
    }
  }
  return {};
}

// Go reads half of a surrogate pair as U+FFFD. RapidJSON refuses it or makes invalid UTF-8.
void ReplaceLoneSurrogates(std::string& text) {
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
}

}  // namespace

struct RecordDecoder::Guess {
  // The offset of the key's first letter.
  size_t key = std::string_view::npos;
  std::string_view array{};
  std::shared_ptr<const SharedEndpoints> known{};
};

RecordDecoder::Guess RecordDecoder::GuessEndpoints(std::string_view text) const {
  constexpr std::string_view kKey = R"("endpoints":)";
  for (size_t at = text.find(kKey); at < text.size(); at = text.find(kKey, at + 1)) {
    const size_t start = text.find_first_not_of(' ', at + kKey.size());
    if (start >= text.size() || text[start] != '[') continue;
    const std::string_view array = LeadingArray(text.substr(start));
    return {.key = at + 1, .array = array, .known = endpoints_.Find(array)};
  }
  return {};
}

absl::StatusOr<PackedRecord*> RecordDecoder::Decode(std::string_view text) {
  text_.assign(text);
  const Guess guess = GuessEndpoints(text);
  if (guess.known) {
    // A wrong guess does no harm: deeper in a record, nothing reads an array under such a key.
    std::fill_n(text_.begin() + (guess.array.data() - text.data()) + 1, guess.array.size() - 2,
                ' ');
  }
  ReplaceLoneSurrogates(text_);
  PODREG_ASSIGN_OR_RETURN(const Json* json, parser_.ParseInPlace(text_));
  try {
    ReadRecord(*json, guess);
  } catch (const Malformed& malformed) {
    return absl::DataLossError("not a service: " + malformed.cause);
  }
  return &record_;
}

void RecordDecoder::ReadRecord(const Json& json, const Guess& guess) {
  for (std::string* text : {&record_.name, &record_.version, &record_.metadata.text}) text->clear();
  record_.endpoints = nullptr;
  record_.stamp.reset();
  bool has_nodes = false;
  for (const auto& field : Fields(json, "it")) {
    if (Is(field, "name")) Read(field, record_.name);
    if (Is(field, "version")) Read(field, record_.version);
    if (Is(field, "metadata")) Read(field, record_.metadata);
    if (Is(field, "endpoints")) ReadEndpoints(field, guess);
    if (Is(field, "nodes")) {
      ReadList(field, record_.nodes, ReadNode);
      has_nodes = true;
    }
    if (Is(field, "podreg") && Member(field.value, "restarts").IsInt64()) {
      record_.stamp = Stamp{.restarts = Member(field.value, "restarts").GetInt64(),
                            .owner = std::string(Text(Member(field.value, "owner")))};
    }
  }
  if (!has_nodes) record_.nodes.clear();
  record_.metadata.Normalize();
}

void RecordDecoder::ReadEndpoints(const Json::Member& member, const Guess& guess) {
  const bool guessed = !guess.array.empty() && member.name.GetString() == &text_[guess.key];
  record_.endpoints = guessed ? guess.known : nullptr;
  if (record_.endpoints) return;
  SharedEndpoints endpoints{.text = std::string(guessed ? guess.array : ""), .list = {}};
  ReadList(member, endpoints.list, ReadEndpoint);
  if (endpoints.list.empty()) return;
  record_.endpoints = guessed ? endpoints_.Add(std::move(endpoints))
                              : std::make_shared<const SharedEndpoints>(std::move(endpoints));
}

Record PackedRecord::ToRecord() const {
  Record record{.service = {.name = name, .version = version}, .stamp = stamp};
  Unpack(metadata.text, record.service.metadata);
  if (endpoints) record.service.endpoints = endpoints->list;
  for (const PackedNode& node : nodes) {
    record.service.nodes.push_back({.id = node.id, .address = node.address});
    Unpack(node.metadata.text, record.service.nodes.back().metadata);
  }
  return record;
}

}  // namespace podreg::internal
