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
  if (KeysAscend(text)) return;
  const Metadata sorted = Unpack(text);
  text.clear();
  for (const auto& [key, value] : sorted) Append(key, value);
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
