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
        fields.pod_ip, fields.json}) {
    visit(piece);
  }
  for (const auto* pairs : {&fields.labels, &fields.annotations}) {
    for (const auto& [key, value] : *pairs) {
      visit(key);
      visit(value);
    }
  }
}

size_t TableBytes(const ObjectFields& fields) {
  size_t bytes = sizeof(uint32_t);
  ForEachPiece(fields, [&](std::string_view /*piece*/) { bytes += sizeof(uint32_t); });
  return bytes;
}

std::unique_ptr<char[]> Pack(const ObjectFields& fields) {
  auto offset = static_cast<uint32_t>(TableBytes(fields));
  size_t total = offset;
  ForEachPiece(fields, [&](std::string_view piece) { total += piece.size(); });
  auto block = std::make_unique_for_overwrite<char[]>(total);
  char* table = block.get();
  ForEachPiece(fields, [&](std::string_view piece) {
    std::memcpy(table, &offset, sizeof offset);
    table += sizeof offset;
    piece.copy(block.get() + offset, piece.size());
    offset += static_cast<uint32_t>(piece.size());
  });
  std::memcpy(table, &offset, sizeof offset);
  return block;
}

}  // namespace

Object::Object(const ObjectFields& fields)
    : block_(Pack(fields)),
      pod_restarts_(fields.pod_restarts),
      label_count_(static_cast<uint32_t>(fields.labels.size())),
      annotation_count_(static_cast<uint32_t>(fields.annotations.size())),
      replicas_(fields.replicas),
      ready_replicas_(fields.ready_replicas),
      deleting_(fields.deleting),
      pod_ready_(fields.pod_ready) {}

std::string_view Object::Piece(size_t index) const {
  std::array<uint32_t, 2> bounds;
  std::memcpy(bounds.data(), block_.get() + (index * sizeof(uint32_t)), sizeof bounds);
  return {block_.get() + bounds[0], bounds[1] - bounds[0]};
}

bool Object::SameState(const Object& other) const {
  const auto scalars = [](const Object& object) {
    return std::tie(object.pod_restarts_, object.label_count_, object.annotation_count_,
                    object.replicas_, object.ready_replicas_, object.deleting_, object.pod_ready_);
  };
  if (scalars(*this) != scalars(other)) return false;
  const size_t pieces = kFixedPieces + (2 * (size_t{label_count_} + annotation_count_));
  for (size_t i = 0; i < pieces; ++i) {
    if (i != kJson && Piece(i) != other.Piece(i)) return false;
  }
  return true;
}

std::optional<std::string_view> Object::Pairs::Find(std::string_view key) const {
  for (size_t i = 0; i < size_; ++i) {
    if (object_->Piece(first_ + (2 * i)) == key) return (*this)[i].second;
  }
  return std::nullopt;
}

std::map<std::string, std::string> Object::Pairs::ToMap() const {
  std::map<std::string, std::string> map;
  for (size_t i = 0; i < size_; ++i) map.emplace((*this)[i]);
  return map;
}

}  // namespace podreg
