#include "client/base/text_faults.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// It looks like a space, or like nothing, and to both syntaxes it is a letter.
struct FalseSpace {
  std::string_view bytes;
  const char* code;
  const char* name;

  std::string Cause() const {
    return Cat(name, " (", code, "); delete it, or type a plain space in its place");
  }
};

constexpr std::array<FalseSpace, 10> kFalseSpaces{{
    {"\u00A0", "U+00A0", "a no-break space"},
    {"\u2002", "U+2002", "an en space"},
    {"\u2003", "U+2003", "an em space"},
    {"\u2007", "U+2007", "a no-break space"},
    {"\u2009", "U+2009", "a thin space"},
    {"\u200B", "U+200B", "a zero-width space"},
    {"\u202F", "U+202F", "a no-break space"},
    {"\u2060", "U+2060", "a zero-width no-break space"},
    {"\u3000", "U+3000", "a full-width space"},
    {"\uFEFF", "U+FEFF", "a byte order mark inside the file"},
}};

constexpr std::string_view kFence =
    "a Markdown fence; delete the lines that open and close the block";
constexpr std::string_view kComment =
    "a // or /* comment; JSON allows none, and YAML's start with #";

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsFence(std::string_view text) { return text.starts_with("```") || text.starts_with("~~~"); }
bool IsComment(std::string_view text) { return text.starts_with("//") || text.starts_with("/*"); }

std::string_view Trimmed(std::string_view text) {
  return ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
}

// The number of the line that holds the byte at `offset`.
int LineAt(std::string_view text, size_t offset) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, offset), '\n'));
}

size_t StartOfLine(std::string_view text, int number) {
  size_t start = 0;
  for (; number > 1 && start < text.size(); ++start) number -= text[start] == '\n' ? 1 : 0;
  return start;
}

std::string_view RestOfLine(std::string_view text, size_t start) {
  return text.substr(start, text.find('\n', start) - start);
}

std::string ExplainYamlLine(std::string_view line) {
  if (Has(line.substr(0, line.find_first_not_of(" \t-")), "\t")) {
    return "it is indented with a tab; YAML takes only spaces there";
  }
  if (IsComment(Trimmed(line))) return std::string(kComment);
  return ExplainPlainText(Trimmed(line.substr(0, line.find(" #"))));
}

}  // namespace

std::optional<TextFault> ExplainYamlError(std::string_view text, int line) {
  // A comment at the top makes JSON pass for YAML, which may go on for many lines.
  if (IsComment(Trimmed(text))) {
    return TextFault{LineAt(text, text.find('/')), std::string(kComment)};
  }
  // A line that fails to be a key reads as text, and the parser objects only at the next one.
  std::optional<TextFault> fault;
  size_t start = StartOfLine(text, line);
  for (int wanted = 2; wanted > 0; --line) {
    const std::string_view content = RestOfLine(text, start);
    if (!Trimmed(content).empty() && !Trimmed(content).starts_with('#')) {
      --wanted;
      if (std::string cause = ExplainYamlLine(content); !cause.empty()) {
        fault = TextFault{line, std::move(cause)};
      }
    }
    if (start == 0) break;
    start = text.substr(0, start - 1).rfind('\n') + 1;
  }
  return fault;
}

std::optional<TextFault> ExplainJsonError(std::string_view text, size_t offset) {
  const std::string_view rest = text.substr(std::min(offset, text.size()));
  const auto here = [&](std::string_view cause) {
    return TextFault{LineAt(text, offset), std::string(cause)};
  };
  if (rest.starts_with('}') || rest.starts_with(']')) {
    const size_t before = text.substr(0, offset).find_last_not_of(" \t\n");
    if (before == std::string_view::npos || text[before] != ',') return std::nullopt;
    return TextFault{LineAt(text, before),
                     "a trailing comma, which JSON does not allow; delete it"};
  }
  if (IsComment(rest) || rest.starts_with('#')) {
    return here("a comment, which JSON does not allow; delete it");
  }
  if (IsFence(rest)) return here(kFence);
  for (const std::string_view quote : {"'", "\u2018", "\u2019", "\u201C", "\u201D", "\u201E"}) {
    if (rest.starts_with(quote)) return here("a single or curly quote; JSON takes only \"");
  }
  for (const FalseSpace& space : kFalseSpaces) {
    if (rest.starts_with(space.bytes)) return here(space.Cause());
  }
  return std::nullopt;
}

std::string ExplainPlainText(std::string_view plain) {
  if (IsFence(plain)) return std::string(kFence);
  // A key may well be a path, such as /* or //host.
  if (IsComment(plain) && Has(plain, " ")) return std::string(kComment);
  for (const FalseSpace& space : kFalseSpaces) {
    if (!Has(plain, space.bytes)) continue;
    if (plain.starts_with(Cat("-", space.bytes)) || Has(plain, Cat(":", space.bytes)) ||
        Has(plain, Cat(space.bytes, ":"))) {
      return space.Cause();
    }
  }
  return ExplainPadding(plain);
}

std::string ExplainPadding(std::string_view plain) {
  for (const FalseSpace& space : kFalseSpaces) {
    if (plain.starts_with(space.bytes) || plain.ends_with(space.bytes)) return space.Cause();
  }
  return "";
}

std::string VisibleLine(std::string_view text, int number) {
  constexpr size_t kMaxShownBytes = 160;
  std::string line(RestOfLine(text, StartOfLine(text, number)));
  absl::StrReplaceAll({{"\t", "<TAB>"}}, &line);
  for (const FalseSpace& space : kFalseSpaces) {
    absl::StrReplaceAll({{ToAbsl(space.bytes), Cat("<", space.code, ">")}}, &line);
  }
  return Printable(line, kMaxShownBytes);
}

}  // namespace podreg::internal
