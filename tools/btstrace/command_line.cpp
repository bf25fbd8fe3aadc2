// SPDX-License-Identifier: MIT
// The only file that includes CLI11, which is slow to compile.
#include "command_line.hpp"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "messages.hpp"

namespace bts::tool {
namespace {

void add_option(CLI::App& parser, const option& declared) {
  const auto set = [&declared](const CLI::results_t& values) {
    for (const std::string& value : values)
      if (const auto taken = declared.set(value); !taken)
        throw CLI::ValidationError(declared.names.substr(declared.names.rfind(',') + 1),
                                   taken.error().text());
    return true;
  };
  if (declared.value_name.empty()) {
    parser.add_flag_callback(declared.names, [set] { set({""}); }, declared.help);
    return;
  }
  CLI::Option* added = parser.add_option(declared.names, CLI::callback_t(set), declared.help);
  added->type_name(declared.value_name)->required(declared.is_required);
  if (declared.is_repeatable) added->take_all();
  if (declared.is_repeatable && declared.is_positional())
    added->expected(1, -1)->allow_extra_args();
}

std::optional<int> run_parser(CLI::App& parser, std::vector<std::string> words, int usage_status) {
  std::reverse(words.begin(), words.end());
  try {
    parser.parse(words);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& failure) {
    say(failure.what());
    say("see '" + parser.get_name() + " --help'");
    return usage_status;
  }
}

}  // namespace

command_line::command_line(const subcommand_entry& entry, subcommand& command)
    : entry_(entry), usage_status_(command.usage_status()) {
  command.declare(declared_);
}

const option* command_line::find(const std::string& word) const {
  const std::string name = word.substr(0, word.find('='));
  for (const option& declared : declared_.options_)
    for (const std::string& candidate : CLI::detail::split(declared.names, ','))
      if (!declared.is_positional() && candidate == name) return &declared;
  return nullptr;
}

// Short options may be joined, as in -qo FILE. The first that takes a value takes the rest of the
// word, if there is any.
bool command_line::takes_next_word(const std::string& word) const {
  if (!word.starts_with('-')) return false;
  if (word.starts_with("--")) {
    const option* known = find(word);
    return known && !known->value_name.empty() && word.find('=') == std::string::npos;
  }
  for (std::size_t at = 1; at < word.size(); ++at) {
    const option* known = find({'-', word[at]});
    if (!known || !known->value_name.empty()) return known && at + 1 == word.size();
  }
  return false;
}

// Words that are meant for another program never reach CLI11, which would reinterpret some.
std::vector<std::string> command_line::take_foreign_words(const std::vector<std::string>& words) {
  if (!declared_.command_) return words;
  auto positionals = std::ranges::count_if(declared_.options_, &option::is_positional);
  std::vector<std::string> own;
  auto word = words.begin();
  for (; word != words.end() && *word != "--"; ++word) {
    const option* known = find(*word);
    const bool is_option = word->size() > 1 && word->starts_with('-');
    if (!known && declared_.undeclared_ && *word != "--help" && *word != "-h") {
      declared_.undeclared_->push_back(*word);
      continue;
    }
    if (!is_option && positionals-- == 0) break;
    own.push_back(*word);
    if (takes_next_word(*word) && word + 1 != words.end()) own.push_back(*++word);
  }
  if (word != words.end() && *word == "--") ++word;
  declared_.command_->assign(word, words.end());
  return own;
}

std::optional<int> command_line::parse(const std::vector<std::string>& words) {
  CLI::App parser(std::string(entry_.summary), "btstrace " + std::string(entry_.name));
  for (const option& declared : declared_.options_) add_option(parser, declared);
  parser.footer(declared_.command_usage_);
  return run_parser(parser, take_foreign_words(words), usage_status_);
}

int command_line::parse_without_subcommand(const std::vector<std::string>& words) {
  constexpr int usage_status = 2;
  if (!words.empty() && !words[0].starts_with('-') && words[0] != "help") {
    say("'" + words[0] + "' is not a subcommand; see 'btstrace --help'");
    return usage_status;
  }
  CLI::App parser("Records the branches that a program takes, and explains them", "btstrace");
  parser.set_version_flag("--version", "btstrace " BTSTRACE_VERSION);
  std::ranges::sort(subcommands(), {}, &subcommand_entry::name);
  for (const subcommand_entry& entry : subcommands())
    parser.add_subcommand(std::string(entry.name), std::string(entry.summary));
  parser.footer("Start with: btstrace record -- PROGRAM; btstrace show btstrace.bts");
  if (!words.empty()) {
    const std::string request = words[0] == "help" ? "--help" : words[0];
    if (const auto status = run_parser(parser, {request}, usage_status)) return *status;
  }
  std::cerr << parser.help();
  return usage_status;
}

}  // namespace bts::tool
