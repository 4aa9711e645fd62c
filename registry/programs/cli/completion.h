// Shell completion. The scripts know no command or option: at each Tab they ask the program, which
// answers from its grammar.
#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>
#include <string_view>

namespace podreg::cli {

// The first argument by which the scripts ask.
inline constexpr std::string_view kCompleteCommand = "__complete";

// `shell` is "bash" or "zsh".
std::string_view CompletionScript(std::string_view shell);

// What may stand for the last of `words`, which follow the program's name. The first line is
// "files", "commands" or "words", and after that last come lines of WORD or WORD:HELP.
// It tries values on the options, so `app` cannot parse afterwards.
std::string Complete(CLI::App& app, std::span<const std::string> words);

}  // namespace podreg::cli
