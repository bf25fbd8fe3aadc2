// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "subcommand.hpp"

namespace bts::tool {

// Sets a subcommand's options from the words that follow its name.
class command_line {
 public:
  command_line(const subcommand_entry& entry, subcommand& command);

  // Returns an exit status if there is nothing to run: help was asked for, or a word was wrong.
  std::optional<int> parse(const std::vector<std::string>& words);

  // Serves a command line that names no subcommand. Returns the exit status.
  static int parse_without_subcommand(const std::vector<std::string>& words);

 private:
  [[nodiscard]] const option* find(const std::string& word) const;
  [[nodiscard]] bool takes_next_word(const std::string& word) const;
  std::vector<std::string> take_foreign_words(const std::vector<std::string>& words);

  subcommand_entry entry_;
  int usage_status_;
  option_list declared_;
};

}  // namespace bts::tool
