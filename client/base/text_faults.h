// What copying and typing do to YAML and JSON, in words. No answer holds a piece of the text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace podreg::internal {

struct TextFault {
  int line;
  std::string cause;
};

// What accounts for a YAML parser's error at `line`, if it is a well-known mistake.
std::optional<TextFault> ExplainYamlError(std::string_view text, int line);

// The same for a JSON parser that stopped at `offset`.
std::optional<TextFault> ExplainJsonError(std::string_view text, size_t offset);

// Why unquoted YAML text that was meant as a key, a map or a list is not one. Empty if no
// well-known mistake shows in it.
std::string ExplainPlainText(std::string_view plain);

// Names a false space at either end of unquoted YAML text. Empty if there is none.
std::string ExplainPadding(std::string_view plain);

// Line `number` for a message, cut short, with tabs and unusual spaces spelled out.
std::string VisibleLine(std::string_view text, int number);

}  // namespace podreg::internal
