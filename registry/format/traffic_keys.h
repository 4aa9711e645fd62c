// The "podreg." keys, as people spell them.
#pragma once

#include <string_view>

namespace podreg::internal {

inline constexpr std::string_view kShareKey = "podreg.share";
inline constexpr std::string_view kRetriesKey = "podreg.retries";
inline constexpr std::string_view kRetryOnKey = "podreg.retry-on";
inline constexpr std::string_view kEjectKey = "podreg.eject";

struct KeyMeaning {
  enum class Kind {
    // The application's own.
    kForeign,
    // `key`, perhaps with other punctuation or letter case.
    kKnown,
    // So like kShareKey that it must not pass for no share.
    kMistypedShare,
    kUnknown,
  };

  Kind kind = Kind::kForeign;
  std::string_view key{};
};

KeyMeaning MeaningOf(std::string_view written);

inline bool IsMeantForPodreg(std::string_view key) {
  return MeaningOf(key).kind != KeyMeaning::Kind::kForeign;
}

}  // namespace podreg::internal
