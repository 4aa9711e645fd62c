#include "registry/format/traffic_keys.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

constexpr std::string_view kShareLetters = "podregshare";
constexpr size_t kMostTypos = 2;

std::string LettersOf(std::string_view key) {
  std::string letters;
  std::ranges::copy_if(key, std::back_inserter(letters), absl::ascii_isalnum);
  absl::AsciiStrToLower(&letters);
  return letters;
}

// The fewest letters to add, drop or change.
size_t EditsToShare(std::string_view letters) {
  std::array<size_t, kShareLetters.size() + 1> row{};
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : letters) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (letter == kShareLetters[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({changed, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

KeyMeaning MeaningOf(std::string_view written) {
  using enum KeyMeaning::Kind;
  constexpr std::array kKeys{kShareKey, kRetriesKey, kRetryOnKey, kEjectKey};
  if (const auto* key = std::ranges::find(kKeys, written); key != kKeys.end()) {
    return {kKnown, *key};
  }
  const bool ours = absl::StartsWithIgnoreCase(ToAbsl(written), "podreg");
  const bool prefixed = ours && written.find_first_of("./") == std::string_view("podreg").size();
  // Every label of every pod comes here.
  constexpr size_t kLongestNearMiss = 16;
  if (!ours &&
      (written.size() + kMostTypos < kShareLetters.size() || written.size() > kLongestNearMiss))
    return {};
  const std::string letters = LettersOf(written);
  if (letters.starts_with("podreg")) {
    for (const std::string_view key : kKeys) {
      if (letters == LettersOf(key)) return {kKnown, key};
    }
    if (letters.ends_with("share")) return {kMistypedShare, kShareKey};
  }
  if (letters.size() <= kShareLetters.size() + kMostTypos && EditsToShare(letters) <= kMostTypos) {
    return {kMistypedShare, kShareKey};
  }
  return {prefixed ? kUnknown : kForeign};
}

}  // namespace podreg::internal
