#include "registry/format/packed_metadata.h"

#include "protozero/buffer_string.hpp"
#include "protozero/varint.hpp"

namespace podreg::internal {
namespace {

std::string_view TakePiece(std::string_view& text) {
  const char* start = text.data();
  const char* end = start + text.size();
  const auto size = static_cast<size_t>(protozero::decode_varint(&start, end));
  text = {start + size, end};
  return {start, size};
}

bool KeysAscend(std::string_view text) {
  std::string_view last;
  for (bool first = true; !text.empty(); first = false) {
    const std::string_view key = TakePiece(text);
    if (!first && key <= last) return false;
    last = key;
    TakePiece(text);
  }
  return true;
}

}  // namespace

void PackedMetadata::Append(std::string_view key, std::string_view value) {
  for (const std::string_view piece : {key, value}) {
    protozero::add_varint_to_buffer(&text, piece.size());
    text.append(piece);
  }
}

void PackedMetadata::Normalize() {
  // Go and podreg both write them in order.
  if (!KeysAscend(text)) *this = Pack(Unpack(text));
}

std::optional<std::string_view> PackedMetadata::Find(std::string_view key) const {
  for (std::string_view rest = text; !rest.empty();) {
    const bool found = TakePiece(rest) == key;
    if (const std::string_view value = TakePiece(rest); found) return value;
  }
  return std::nullopt;
}

void PackedMetadata::ForEach(
    absl::FunctionRef<void(std::string_view key, std::string_view value)> visit) const {
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view key = TakePiece(rest);
    visit(key, TakePiece(rest));
  }
}

PackedMetadata Pack(const Metadata& metadata) {
  PackedMetadata packed;
  for (const auto& [key, value] : metadata) packed.Append(key, value);
  return packed;
}

Metadata Unpack(std::string_view text) {
  Metadata metadata;
  while (!text.empty()) {
    const std::string_view key = TakePiece(text);
    metadata.try_emplace(metadata.end(), std::string(key))->second = TakePiece(text);
  }
  return metadata;
}

}  // namespace podreg::internal
