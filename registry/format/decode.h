// Reads annotations, into a form that takes few allocations.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/base/json.h"
#include "registry/format/interner.h"
#include "registry/format/packed_metadata.h"
#include "registry/format/record.h"

namespace podreg::internal {

struct SharedEndpoints {
  // The member of the annotation that they were read from.
  std::string text;
  std::vector<Endpoint> list;

  // EndpointsJson keeps its result here.
  struct Encoded {
    std::once_flag once;
    std::string json;
  };
  std::unique_ptr<Encoded> encoded = std::make_unique<Encoded>();
};

struct PackedNode {
  std::string id;
  std::string address;
  PackedMetadata metadata;
  Wildcard filled_in = Wildcard::kNone;
};

struct PackedRecord {
  std::string name{};
  std::string version{};
  PackedMetadata metadata{};
  // Null if there are none.
  std::shared_ptr<const SharedEndpoints> endpoints{};
  std::vector<PackedNode> nodes{};
  std::optional<Stamp> stamp{};

  Record ToRecord() const;
};

// Endpoints are most of a record, and replicas agree on them. So a list that someone still holds is
// not decoded again. Not thread-safe.
class RecordDecoder {
 public:
  // Reads as Go's decoder does: keys in any letter case, unknown fields ignored, null as empty, and
  // a value of the wrong type an error; but a number or a boolean is text, as it was written. So
  // are nodes. The caller may change the result, which lasts until the next call.
  absl::StatusOr<PackedRecord*> Decode(std::string_view text);

  // Makes `record` the result, as if it had been decoded.
  PackedRecord* Keep(PackedRecord record) { return &(record_ = std::move(record)); }

  // An object of strings, by the same rules.
  absl::StatusOr<Metadata> DecodeStrings(std::string_view text);

 private:
  absl::StatusOr<const Json*> Parse(std::string_view text);
  void ReadRecord(const Json& json, std::string_view text);
  void ReadEndpoints(const Json::Member& member, std::string_view member_text);

  std::string text_;
  PackedRecord record_;
  Interner<SharedEndpoints> endpoints_;
  JsonParser parser_;
};

}  // namespace podreg::internal
