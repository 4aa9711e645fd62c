// The lists of versions in a policy's values, as people and their tools write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace podreg::internal {

// With the spaces, commas and quotes that a paste brings turned into plain ones.
std::string AsTyped(std::string_view pasted);

// A version as one word: what would end it is written as in a URL, and none as "(unversioned)".
std::string SpellVersion(std::string_view version);
std::string VersionIn(std::string_view word);

// They are apart by commas, semicolons or white space. Quotes and brackets mean nothing.
std::vector<std::string> WordsIn(std::string_view value);

struct SplitPair {
  // Such as "2=10".
  std::string text;
  // Unset if it names none.
  std::optional<std::string> version{};
  // Unset if it cannot be read.
  std::optional<double> share{};
};

std::vector<SplitPair> PairsIn(std::string_view split);

}  // namespace podreg::internal
