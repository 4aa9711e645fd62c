// A service as JSON: in an annotation, and in the output of the programs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/json.h"
#include "podreg/registry/registry.h"

namespace podreg::internal {

// go-micro describes messages to a depth of 3.
inline constexpr size_t kMaxValueDepth = 32;

// What an announcement adds to its entry: the restart fence.
struct Stamp {
  int64_t restarts = 0;
  std::string owner{};
};

struct Record {
  Service service{};
  std::optional<Stamp> stamp{};
};

// Reads as Go's decoder does: keys in any letter case, unknown fields ignored, null as empty, and
// a value of the wrong type an error. Nodes are as they were written.
absl::StatusOr<Record> DecodeRecord(std::string_view text, JsonParser& parser);

std::string EncodeRecord(const Record& record);

// These show each node's pod and namespace too.
std::string ToJson(std::span<const Service> services);
std::string ToJson(const Result& result);

// With `named`, each claim also says which service it is to.
std::string ToJson(std::span<const Explanation> claims, bool named);

}  // namespace podreg::internal
