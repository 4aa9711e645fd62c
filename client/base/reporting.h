// What the two ways of reporting calls to podregd have in common.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "client/base/hash.h"
#include "client/base/strings.h"
#include "podreg/client/clock.h"

namespace podreg::internal {

// Of one outcome of one series, in one report. So no sum of them overflows.
inline constexpr uint64_t kMaxReportedCalls = 1'000'000'000;

inline constexpr Duration kShortestReportInterval = std::chrono::seconds(1);
inline constexpr Duration kLongestReportInterval = std::chrono::seconds(5);

// The more there are who report, the less often each does.
inline Duration ReportInterval(size_t reporters, size_t reports_per_second) {
  const auto seconds = static_cast<Duration::rep>(1 + (reporters / reports_per_second));
  return std::min(seconds * kShortestReportInterval, kLongestReportInterval);
}

// As CallSeries::is_filtered, for the pairs of a target's filter.
inline bool ChoosesNodes(const auto& pairs) {
  return std::ranges::any_of(pairs, [](const auto& pair) {
    return pair.first != "port" && pair.first != "protocol" && pair.first != "transport" &&
           pair.first != "family";
  });
}

// Short, printable, and different for each version.
inline std::string LabelOf(std::string_view version) {
  const std::string label = Printable(version, 64);
  return label == version ? label : Cat(label, "~", absl::Hex(StableHash(version)));
}

}  // namespace podreg::internal
