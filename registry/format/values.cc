#include "registry/format/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

constexpr int kMaxRetries = 4;
// The only codes on which gRPC's xDS clients retry.
constexpr std::array kRetryCodes{"cancelled", "deadline-exceeded", "internal", "resource-exhausted",
                                 "unavailable"};

// Never 0 for more than that.
Reading<int> ReadWhole(std::string_view text, int most) {
  const std::optional<double> number = NumberIn(text);
  Reading<int> read;
  if (number) read.value = static_cast<int>(std::ceil(std::min<double>(*number, most)));
  if (!number || number != read.value) read.fault = Cat("is not a whole number from 0 to ", most);
  return read;
}

}  // namespace

std::optional<double> NumberIn(std::string_view text) {
  const absl::string_view digits = absl::StripSuffix(absl::StripAsciiWhitespace(ToAbsl(text)), "%");
  double number = 0;
  if (!absl::SimpleAtod(digits, &number) || !std::isfinite(number) || number < 0)
    return std::nullopt;
  // "-0" must not be shown as a negative share.
  return std::abs(number);
}

bool SaysOff(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text)));
  return std::ranges::count(std::array{"off", "false", "no", "none", "never"}, word) > 0;
}

std::string Percent(double part) { return absl::StrFormat("%.4g%%", part * 100); }

Reading<double> ReadShare(std::string_view text) {
  const std::optional<double> share = NumberIn(text);
  if (share && *share <= 100) return {.value = share};
  return {.fault = "is not a number from 0 to 100"};
}

Reading<int> ReadRetries(std::string_view text) {
  return ReadWhole(SaysOff(text) ? "0" : text, kMaxRetries);
}

Reading<int> ReadEjection(std::string_view text) {
  return ReadWhole(SaysOff(text) ? "0" : text, 100);
}

Reading<std::string> ReadRetryCodes(std::string_view text) {
  // gRPC's own spellings are DEADLINE_EXCEEDED and, in Go, Canceled.
  std::string lower = absl::AsciiStrToLower(ToAbsl(text));
  std::ranges::replace(lower, '_', '-');
  std::set<std::string> codes =
      absl::StrSplit(lower, absl::ByAnyChar(",;| \t\r\n"), absl::SkipEmpty());
  if (codes.erase("canceled") > 0) codes.insert("cancelled");
  const size_t unknown = std::erase_if(
      codes, [](const std::string& code) { return std::ranges::count(kRetryCodes, code) == 0; });
  Reading<std::string> read;
  if (!codes.empty()) read.value = absl::StrJoin(codes, ",");
  if (unknown > 0 || codes.empty())
    read.fault = "is not a list from " + absl::StrJoin(kRetryCodes, ", ");
  return read;
}

}  // namespace podreg::internal
