// What a client's load report says.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace podreg::internal {

inline constexpr size_t kMaxLocalitiesInReport = 10'000;

// It points into the bytes that it was read from.
struct LoadReport {
  struct Locality {
    std::string_view cluster{};
    // As LabelOf gives it.
    std::string_view version{};
    uint64_t ok = 0;
    uint64_t failed = 0;
  };

  // A serialized Node. Only a stream's first report has one.
  std::string_view node{};
  // Those that are podreg's, and had a call.
  std::vector<Locality> localities{};
};

// Of a LoadStatsRequest. InvalidArgument if it is none, and ResourceExhausted past a limit.
absl::StatusOr<LoadReport> DecodeLoadReport(std::string_view bytes);

}  // namespace podreg::internal
