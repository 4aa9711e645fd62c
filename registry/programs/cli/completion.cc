#include "registry/programs/cli/completion.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/base/strings.h"
#include "completion_scripts.h"

namespace podreg::cli {
namespace {

using internal::Cat;

// Each word, with its help.
using Offers = std::map<std::string, std::string>;

std::string Starting(std::string_view prefix, const Offers& offers) {
  std::string answer = "words\n";
  for (const auto& [word, help] : offers) {
    if (word.starts_with(prefix)) answer += Cat(word, help.empty() ? "" : ":", help, "\n");
  }
  return answer;
}

bool Accepts(CLI::Option& option, const std::string& value) {
  try {
    option.clear();
    option.add_result(value)->run_callback();
    return true;
  } catch (const CLI::ParseError&) {
    return false;
  }
}

// An option that refuses some values offers the words of its help that it accepts.
std::string CompleteValue(CLI::Option& option, std::string_view prefix) {
  if (option.get_type_name() == "FILE") return "files\n";
  if (option.get_type_name() == "CMD") return "commands\n";
  Offers offers;
  if (!Accepts(option, "?")) {
    const std::vector<std::string> mentioned =
        absl::StrSplit(Cat(option.get_type_name(), " ", option.get_description()),
                       absl::ByAnyChar(" ,;:(){}"), absl::SkipEmpty());
    for (const std::string& word : mentioned) {
      if (Accepts(option, word)) offers.try_emplace(word);
    }
  }
  return Starting(prefix, offers);
}

// By each of their names. A command takes the program's options too.
std::map<std::string, CLI::Option*> OptionsOf(CLI::App& command) {
  std::map<std::string, CLI::Option*> options;
  for (CLI::App* app = &command; app != nullptr; app = app->get_parent()) {
    for (CLI::Option* option : app->get_options()) {
      for (const std::string& name : option->get_snames()) options.emplace("-" + name, option);
      for (const std::string& name : option->get_lnames()) options.emplace("--" + name, option);
    }
  }
  return options;
}

CLI::Option* OptionWithValue(CLI::App& command, const std::string& name) {
  const auto options = OptionsOf(command);
  const auto found = options.find(name);
  return found != options.end() && found->second->get_items_expected_min() > 0 ? found->second
                                                                               : nullptr;
}

std::vector<CLI::App*> CommandsOf(CLI::App& app) {
  return app.get_subcommands([](CLI::App*) { return true; });
}

}  // namespace

std::string_view CompletionScript(std::string_view shell) {
  return shell == "bash" ? kBashCompletion : kZshCompletion;
}

std::string Complete(CLI::App& app, std::span<const std::string> words) {
  if (words.empty()) return "";
  const std::string& last = words.back();
  CLI::App* command = &app;
  bool has_argument = false;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const bool next_is_last = i + 2 == words.size();
    if (words[i] == "--") return next_is_last ? "commands\n" : "files\n";
    if (CLI::Option* option = OptionWithValue(*command, words[i])) {
      if (next_is_last) return CompleteValue(*option, last);
      ++i;
    } else if (!words[i].starts_with('-')) {
      const std::vector<CLI::App*> commands = CommandsOf(*command);
      const auto named = std::ranges::find(commands, words[i], &CLI::App::get_name);
      has_argument = named == commands.end();
      if (!has_argument) command = *named;
    }
  }

  Offers offers;
  if (last.starts_with('-')) {
    const size_t equals = last.find('=');
    CLI::Option* option = OptionWithValue(*command, last.substr(0, equals));
    if (equals != std::string::npos && option != nullptr) {
      return CompleteValue(*option, last.substr(equals + 1));
    }
    for (const auto& [name, each] : OptionsOf(*command)) offers[name] = each->get_description();
  } else if (!has_argument) {
    for (CLI::Option* option : command->get_options()) {
      if (option->get_positional()) return CompleteValue(*option, last);
    }
    for (const CLI::App* each : CommandsOf(*command)) {
      offers[each->get_name()] = each->get_description();
    }
  }
  return Starting(last, offers);
}

}  // namespace podreg::cli
