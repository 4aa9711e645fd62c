#include "registry/policy/lists.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/base/strings.h"
#include "registry/format/values.h"

namespace podreg::internal {
namespace {

constexpr std::string_view kUnversioned = "(unversioned)";
constexpr std::string_view kWrapping = "\"'[]{}";

bool StartsEscape(std::string_view text) {
  return text.size() >= 3 && text[0] == '%' &&
         std::ranges::all_of(text.substr(1, 2), absl::ascii_isxdigit);
}

// "2 = 10" and "2: 10" are one word each.
std::string WithoutSpacesAtSigns(std::string_view split) {
  const std::string spaced =
      absl::StrJoin(absl::StrSplit(ToAbsl(split), absl::ByAnyChar(" \t"), absl::SkipEmpty()), " ");
  return absl::StrReplaceAll(spaced, {{" = ", "="}, {" =", "="}, {"= ", "="}, {": ", ":"}});
}

void AddPairs(const std::string& word, std::vector<SplitPair>& pairs) {
  const auto named = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(VersionIn(text));
  };
  std::vector<std::string> parts = absl::StrSplit(word, '=');
  if (parts.size() == 1) {
    // "2" has no share, and "2:10" the wrong sign.
    pairs.push_back({word, named(word.substr(0, word.rfind(':')))});
  } else if (parts.size() == 2) {
    pairs.push_back({word, named(parts[0]), ReadShare(parts[1]).value});
  } else {
    // As when "1= 2=10" lacks a share.
    parts.pop_back();
    for (const std::string& part : parts) pairs.push_back({part + "=", named(part)});
  }
}

}  // namespace

std::string AsTyped(std::string_view pasted) {
  return absl::StrReplaceAll(ToAbsl(pasted), {{"\u00a0", " "},
                                              {"\u3000", " "},
                                              {"\u200b", " "},
                                              {"\ufeff", " "},
                                              {"\uff0c", ","},
                                              {"\u2018", "'"},
                                              {"\u2019", "'"},
                                              {"\u201c", "'"},
                                              {"\u201d", "'"}});
}

std::string SpellVersion(std::string_view version) {
  if (version.empty()) return std::string(kUnversioned);
  const bool looks_pasted = AsTyped(version) != version;
  std::string word;
  for (size_t at = 0; at < version.size(); ++at) {
    const char letter = version[at];
    const bool is_special =
        (looks_pasted && !absl::ascii_isascii(static_cast<unsigned char>(letter))) ||
        static_cast<unsigned char>(letter) <= ' ' || letter == ',' || letter == ';' ||
        letter == '=' || kWrapping.find(letter) != std::string_view::npos ||
        StartsEscape(version.substr(at)) || version.substr(at) == kUnversioned;
    word += is_special ? "%" + absl::AsciiStrToUpper(absl::BytesToHexString({&letter, 1}))
                       : std::string(1, letter);
  }
  return word;
}

std::string VersionIn(std::string_view word) {
  if (word == kUnversioned) return "";
  std::string version;
  while (!word.empty()) {
    const bool is_escape = StartsEscape(word);
    version += is_escape ? static_cast<char>(std::stoi(std::string(word.substr(1, 2)), nullptr, 16))
                         : word.front();
    word.remove_prefix(is_escape ? 3 : 1);
  }
  return version;
}

std::vector<std::string> WordsIn(std::string_view value) {
  std::string bare = AsTyped(value);
  std::erase_if(bare, [](char letter) { return kWrapping.find(letter) != std::string_view::npos; });
  return absl::StrSplit(bare, absl::ByAnyChar(",; \t\r\n\f\v"), absl::SkipEmpty());
}

std::vector<SplitPair> PairsIn(std::string_view split) {
  std::vector<SplitPair> pairs;
  for (const std::string& word : WordsIn(WithoutSpacesAtSigns(AsTyped(split))))
    AddPairs(word, pairs);
  return pairs;
}

}  // namespace podreg::internal
