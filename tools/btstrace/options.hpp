// SPDX-License-Identifier: MIT
// How a subcommand declares its options. Only command_line.cpp sees the parser behind them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/source.hpp>

namespace bts::tool {

// Takes the text of a value, or says what is wrong with it.
using value_setter = std::function<result<void>(const std::string&)>;

struct option {
  std::string names;       // "-o,--output", or "FILE" for a positional argument.
  std::string value_name;  // Empty for a flag.
  std::string help;
  value_setter set;
  bool is_required = false;
  bool is_repeatable = false;

  option& required() {
    is_required = true;
    return *this;
  }
  option& repeatable() {
    is_repeatable = true;
    return *this;
  }
  [[nodiscard]] bool is_positional() const { return !names.starts_with('-'); }
};

// A target keeps its value unless the option is given. A returned reference lasts until the next
// declaration.
class option_list {
 public:
  option& flag(std::string names, bool& target, std::string help);
  option& value(std::string names, std::string value_name, value_setter set, std::string help);
  option& text(std::string names, std::string value_name, std::string& target, std::string help);
  option& choice(std::string names, std::vector<std::string> choices, std::string& target,
                 std::string help);
  // 65536, 64k, 64K, 1M.
  option& size(std::string names, std::optional<std::uint64_t>& target, std::string help);
  option& duration(std::string names, std::optional<std::chrono::nanoseconds>& target,
                   std::string help);
  // A process or thread id.
  option& id(std::string names, std::string value_name, std::optional<pid_t>& target,
             std::string help);
  // --source NAME.
  option& source(source_kind& target);
  // Required.
  option& positional(std::string name, std::string& target, std::string help);

  // Takes, untouched, all that follows "--" or the last positional argument. `usage` is a line for
  // the help.
  void command(std::vector<std::string>& target, std::string usage);
  // Takes, untouched and in order, all before "--" that is not declared. command() then needs "--".
  void undeclared(std::vector<std::string>& target) { undeclared_ = &target; }

 private:
  friend class command_line;

  std::vector<option> options_;
  std::vector<std::string>* command_ = nullptr;
  std::string command_usage_;
  std::vector<std::string>* undeclared_ = nullptr;
};

// Each error names the value. The suffixes k, M and G, in either case, are powers of 1024.
result<std::uint64_t> parse_size(std::string_view text);
result<pid_t> parse_id(std::string_view text);
// 10, 1.5s, 200ms, 5m or 1h; above zero.
result<std::chrono::nanoseconds> parse_duration(std::string_view text);

}  // namespace bts::tool
