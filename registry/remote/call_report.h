// What a reader tells podregd of its calls, in the body of POST /v1/calls.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "client/base/json.h"
#include "client/base/reporting.h"
#include "podreg/registry/calls.h"

namespace podreg::internal {

inline constexpr size_t kMaxReportBytes = size_t{32} << 10U;

struct Outcomes {
  uint64_t ok = 0;
  uint64_t failed = 0;

  uint64_t calls() const { return ok + failed; }
  Outcomes& operator+=(const Outcomes& more) { return *this = *this + more; }
  Outcomes operator+(const Outcomes& more) const { return {ok + more.ok, failed + more.failed}; }
  Outcomes operator-(const Outcomes& less) const { return {ok - less.ok, failed - less.failed}; }
  bool operator==(const Outcomes&) const = default;
};

using CallCounts = std::map<CallSeries, Outcomes>;

// The calls since the report before. One that is sent again keeps its serial.
struct CallReport {
  std::string reporter{};
  uint64_t serial = 0;
  CallCounts calls{};

  bool operator==(const CallReport&) const = default;
};

// Moves as much out of `pending` as fits into one report.
CallCounts TakeForReport(CallCounts& pending);

std::string EncodeReport(const CallReport& report);
// InvalidArgument names the fault.
absl::StatusOr<CallReport> DecodeReport(std::string_view body);

// One element of "calls". The first leaves its object open for more.
JsonWriter& BeginCounts(const CallSeries& series, const Outcomes& outcomes, JsonWriter& out);
absl::StatusOr<std::pair<CallSeries, Outcomes>> ReadCounts(const Json& item);

}  // namespace podreg::internal
