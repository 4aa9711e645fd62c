#include "registry/format/directions.h"

#include <array>

#include "absl/strings/ascii.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

std::string BareVersion(std::string_view version) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(version));
  return lower.substr(lower.size() > 1 && lower[0] == 'v' &&
                              absl::ascii_isdigit(static_cast<unsigned char>(lower[1]))
                          ? 1
                          : 0);
}

// As "1.4" does "1.4.2", and a commit's short name its long one.
bool Abbreviates(std::string_view start, std::string_view whole) {
  constexpr size_t kShortCommit = 7;
  return !start.empty() && whole.size() > start.size() && whole.starts_with(start) &&
         (whole[start.size()] == '.' ||
          (start.size() >= kShortCommit &&
           start.find_first_not_of("0123456789abcdef") == std::string_view::npos));
}

std::optional<std::string> FindLike(std::string_view written, const Policy::Names& present,
                                    const auto& alike) {
  if (present.contains(written)) return std::nullopt;
  const std::string bare = BareVersion(written);
  for (const std::string& version : present) {
    if (alike(bare, BareVersion(version))) return version;
  }
  return std::nullopt;
}

}  // namespace

const PolicyPtr& NoPolicy() {
  static const auto* const none = new PolicyPtr(std::make_shared<const Policy>());
  return *none;
}

Share ShareUnder(const Policy& policy, bool promoted_has_pod, std::string_view version,
                 const Share& own) {
  using enum Share::Source;
  if (policy.aborted.contains(version)) return {.percent = 0, .source = kAborted};
  if (policy.promoted == version) return {.source = kPromoted};
  // To abort the promoted version gives the calls back to those that it took them from.
  if (promoted_has_pod && policy.promoted && !policy.aborted.contains(*policy.promoted) &&
      policy.retired.contains(version)) {
    return own.at_zero() ? own : Share{.stands_by = true, .source = kRetired};
  }
  const auto named = policy.split.find(version);
  if (named == policy.split.end()) return own;
  return {.stands_by = !named->second, .percent = named->second, .source = kSplit};
}

std::optional<std::string> VersionSpelledAs(std::string_view written,
                                            const Policy::Names& present) {
  return FindLike(written, present, std::equal_to());
}

std::optional<std::string> VersionShortenedTo(std::string_view written,
                                              const Policy::Names& present) {
  return FindLike(written, present, Abbreviates);
}

uint32_t UnixNow() {
  const auto steady = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
  static const auto offset = std::chrono::system_clock::now().time_since_epoch() - steady();
  return static_cast<uint32_t>(std::chrono::floor<std::chrono::seconds>(steady() + offset).count());
}

double WarmthAt(uint32_t now, uint32_t ready_since, Duration warmup) {
  // Each step costs every caller an update.
  constexpr std::array kSteps{0.1, 0.25, 0.5, 0.75};
  const Duration age = std::chrono::seconds(now - std::min(now, ready_since));
  if (ready_since == 0 || age >= warmup) return 1;
  return kSteps.at(static_cast<size_t>(age * std::ssize(kSteps) / warmup));
}

}  // namespace podreg::internal
