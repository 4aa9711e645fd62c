#include "podreg/client/object.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

namespace podreg {
namespace {

template <typename Visit>
void ForEachPiece(const ObjectFields& fields, Visit visit) {
  for (const std::string_view piece :
       {fields.namespace_name, fields.name, fields.uid, fields.resource_version, fields.pod_phase,
        fields.pod_ip, fields.pod_second_ip, fields.pod_ports, fields.pod_node, fields.json}) {
    visit(piece);
  }
  for (const auto* pairs : {&fields.labels, &fields.annotations}) {
    for (const auto& [key, value] : *pairs) {
      visit(key);
      visit(value);
    }
  }
}

// The first byte is the width of the offsets that follow it.
template <typename Offset>
std::unique_ptr<char[]> Pack(const ObjectFields& fields, size_t pieces, size_t text_bytes) {
  size_t next = 1 + ((pieces + 1) * sizeof(Offset));
  // A block that grew with its version's digits would not fit where the last one was freed.
  constexpr size_t kVersionRoom = 10;
  const size_t spare = kVersionRoom - std::min(fields.resource_version.size(), kVersionRoom);
  auto block = std::make_unique_for_overwrite<char[]>(next + text_bytes + spare);
  block[0] = sizeof(Offset);
  char* table = block.get() + 1;
  const auto append = [&](std::string_view piece) {
    const auto offset = static_cast<Offset>(next);
    std::memcpy(std::exchange(table, table + sizeof offset), &offset, sizeof offset);
    next += piece.copy(block.get() + next, piece.size());
  };
  ForEachPiece(fields, append);
  append("");
  return block;
}

std::unique_ptr<char[]> Pack(const ObjectFields& fields) {
  size_t pieces = 0;
  size_t text_bytes = 0;
  ForEachPiece(fields, [&](std::string_view piece) {
    ++pieces;
    text_bytes += piece.size();
  });
  const bool small = 1 + ((pieces + 1) * sizeof(uint16_t)) + text_bytes <= UINT16_MAX;
  return small ? Pack<uint16_t>(fields, pieces, text_bytes)
               : Pack<uint32_t>(fields, pieces, text_bytes);
}

template <typename Offset>
std::string_view PieceOf(const char* block, size_t index) {
  std::array<Offset, 2> bounds;
  std::memcpy(bounds.data(), block + 1 + (index * sizeof(Offset)), sizeof bounds);
  return {block + bounds[0], block + bounds[1]};
}

}  // namespace

Object::Object(const ObjectFields& fields)
    : block_(Pack(fields)),
      pod_restarts_(fields.pod_restarts),
      pod_containers_(fields.pod_containers),
      pod_last_start_(fields.pod_last_start),
      pod_ready_since_(fields.pod_ready_since),
      label_count_(static_cast<uint32_t>(fields.labels.size())),
      annotation_count_(static_cast<uint32_t>(fields.annotations.size())),
      replicas_(fields.replicas),
      ready_replicas_(fields.ready_replicas),
      created_(fields.created),
      pod_stopped_containers_(fields.pod_stopped_containers),
      deleting_(fields.deleting),
      pod_ready_(fields.pod_ready),
      pod_silent_(fields.pod_silent),
      pod_host_network_(fields.pod_host_network) {}

std::string_view Object::Piece(size_t index) const {
  return block_[0] == sizeof(uint16_t) ? PieceOf<uint16_t>(block_.get(), index)
                                       : PieceOf<uint32_t>(block_.get(), index);
}

bool Object::SameState(const Object& other) const {
  const auto scalars = [](const Object& object) {
    return std::tie(object.pod_restarts_, object.pod_containers_, object.pod_last_start_,
                    object.pod_ready_since_, object.label_count_, object.annotation_count_,
                    object.replicas_, object.ready_replicas_, object.created_,
                    object.pod_stopped_containers_, object.deleting_, object.pod_ready_,
                    object.pod_silent_, object.pod_host_network_);
  };
  if (scalars(*this) != scalars(other)) return false;
  const size_t pieces = kFixedPieces + (2 * (size_t{label_count_} + annotation_count_));
  for (size_t i = 0; i < pieces; ++i) {
    if (i != kJson && Piece(i) != other.Piece(i)) return false;
  }
  return true;
}

std::optional<std::string_view> Object::Pairs::Find(std::string_view key) const {
  for (const auto& [candidate, value] : *this) {
    if (candidate == key) return value;
  }
  return std::nullopt;
}

std::map<std::string, std::string> Object::Pairs::ToMap() const {
  std::map<std::string, std::string> map;
  for (const KeyValue& pair : *this) map.emplace(pair);
  return map;
}

}  // namespace podreg
