#include "registry/format/cordon.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "client/base/strings.h"

namespace podreg::internal {

bool MeansCordon(std::string_view value) {
  constexpr std::array kNegatives{"",     "false", "no",  "n",     "off",       "0",
                                  "none", "null",  "nil", "<nil>", "<no value>"};
  std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(value)));
  std::erase_if(word, [](char c) { return c == '"' || c == '\''; });
  const auto is_between = [&](std::string_view open, std::string_view close) {
    return word.starts_with(open) && word.ends_with(close);
  };
  return std::ranges::count(kNegatives, word) == 0 && !is_between("$(", ")") &&
         !is_between("${", "}") && !is_between("{{", "}}");
}

}  // namespace podreg::internal
