#include "registry/format/decode.h"

#include <charconv>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/format/traffic_keys.h"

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
  if (member.value.IsBool()) return member.value.IsTrue() ? "true" : "false";
  if (!member.value.IsString() && !member.value.IsNull()) {
    Refuse(Quote(Text(member.name)), "a string");
  }
  return Text(member.value);
}

template <typename Integer>
std::optional<Integer> IntegerIn(const Json& value) {
  Integer number = 0;
  return absl::SimpleAtoi(ToAbsl(Text(value)), &number) ? std::optional(number) : std::nullopt;
}

void Read(const Json::Member& member, std::string& out) {
  if (!member.value.IsNull()) out = String(member);
}

void Read(const Json::Member& member, PackedMetadata& out) {
  for (const auto& pair : Fields(member.value, "metadata"))
    out.Append(Text(pair.name), String(pair));
}

// A share that is one level too high must not pass for no share.
void KeepStrayKey(const Json::Member& field, PackedMetadata& metadata) {
  if (field.value.IsString() && IsMeantForPodreg(Text(field.name))) {
    metadata.Append(Text(field.name), Text(field.value));
  }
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
  endpoint.metadata = Unpack(metadata.text);
}

void ReadNode(const Json& json, PackedNode& node) {
  for (std::string* text : {&node.id, &node.address, &node.metadata.text}) text->clear();
  node.filled_in = Wildcard::kNone;
  int32_t port = 0;
  for (const auto& field : Fields(json, "a node")) {
    if (Is(field, "id")) Read(field, node.id);
    if (Is(field, "address")) Read(field, node.address);
    if (Is(field, "metadata")) Read(field, node.metadata);
    if (Is(field, "port")) port = IntegerIn<int32_t>(field.value).value_or(0);
    KeepStrayKey(field, node.metadata);
  }
  node.metadata.Normalize();
  // go-micro 1.7 and older keep the port apart.
  if (port > 0 && !SplitAddress(node.address)) {
    node.address = JoinHostPort(node.address, std::to_string(port));
  }
}

// Go readers ignore this member, so what makes no sense in it counts as absent.
void ReadOurMember(const Json& json, PackedRecord& record) {
  if (const auto restarts = IntegerIn<int64_t>(Member(json, "restarts"))) {
    record.stamp = Stamp{.restarts = *restarts,
                         .owner = std::string(Text(Member(json, "owner"))),
                         .containers = std::string(Text(Member(json, "containers"))),
                         .stopped = IntegerIn<int>(Member(json, "stopped")).value_or(0)};
  }
  if (const Json& share = Member(json, "share"); share.IsString())
    record.metadata.Append(kShareKey, Text(share));
  const std::string_view wildcards = Text(Member(json, "wildcards"));
  if (wildcards.size() != record.nodes.size()) return;
  for (size_t i = 0; i < wildcards.size(); ++i) {
    const auto wildcard = static_cast<Wildcard>(wildcards[i]);
    if (wildcard == Wildcard::kFirstIp || wildcard == Wildcard::kIpv4)
      record.nodes[i].filled_in = wildcard;
  }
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

absl::StatusOr<const Json*> RecordDecoder::Parse(std::string_view text) {
  text_.assign(text);
  ReplaceLoneSurrogates(text_);
  return parser_.ParseWithNumbersAsText(text_);
}

absl::StatusOr<Metadata> RecordDecoder::DecodeStrings(std::string_view text) {
  PODREG_ASSIGN_OR_RETURN(const Json* json, Parse(text));
  Metadata strings;
  try {
    for (const auto& pair : Fields(*json, "it"))
      strings[std::string(Text(pair.name))] = String(pair);
  } catch (const Malformed& malformed) {
    return absl::DataLossError(malformed.cause);
  }
  return strings;
}

absl::StatusOr<PackedRecord*> RecordDecoder::Decode(std::string_view text) {
  PODREG_ASSIGN_OR_RETURN(const Json* json, Parse(text));
  try {
    ReadRecord(*json, text);
  } catch (const Malformed& malformed) {
    return absl::DataLossError("not a service: " + malformed.cause);
  }
  return &record_;
}

void RecordDecoder::ReadRecord(const Json& json, std::string_view text) {
  for (std::string* part : {&record_.name, &record_.version, &record_.metadata.text}) part->clear();
  record_.endpoints = nullptr;
  record_.stamp.reset();
  bool has_nodes = false;
  const Json* ours = nullptr;
  const std::span<const Json::Member> fields = Fields(json, "it");
  // Each key was parsed in place, so it tells where its member starts, and where the last ended.
  const auto start_of = [&](const Json::Member* member) {
    if (member == fields.data() + fields.size()) return text.size();
    return static_cast<size_t>(member->name.GetString() - text_.data());
  };
  for (const auto& field : fields) {
    if (Is(field, "name")) Read(field, record_.name);
    if (Is(field, "version")) Read(field, record_.version);
    if (Is(field, "metadata")) Read(field, record_.metadata);
    if (Is(field, "endpoints")) {
      ReadEndpoints(field, text.substr(0, start_of(&field + 1)).substr(start_of(&field)));
    }
    if (Is(field, "nodes")) {
      ReadList(field, record_.nodes, ReadNode);
      has_nodes = true;
    }
    if (Is(field, "podreg")) ours = &field.value;
    KeepStrayKey(field, record_.metadata);
  }
  if (!has_nodes) record_.nodes.clear();
  if (ours != nullptr) ReadOurMember(*ours, record_);
  record_.metadata.Normalize();
}

void RecordDecoder::ReadEndpoints(const Json::Member& member, std::string_view member_text) {
  record_.endpoints = endpoints_.Find(member_text);
  if (record_.endpoints) return;
  std::vector<Endpoint> list;
  ReadList(member, list, ReadEndpoint);
  if (!list.empty())
    record_.endpoints = endpoints_.Add({std::string(member_text), std::move(list)});
}

Record PackedRecord::ToRecord() const {
  Record record{.service = {.name = name, .version = version}, .stamp = stamp};
  record.service.metadata = Unpack(metadata.text);
  if (endpoints) record.service.endpoints = endpoints->list;
  for (const PackedNode& node : nodes) {
    record.service.nodes.push_back(
        {.id = node.id, .address = node.address, .metadata = Unpack(node.metadata.text)});
    record.wildcards.push_back(node.filled_in);
  }
  return record;
}

}  // namespace podreg::internal
