// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <bts/resolver.hpp>
#include <bts/trace_file.hpp>

#include "subcommand.hpp"
#include "views/output.hpp"

namespace bts::tool {

// --sysroot, --debug-dir and --debuginfod.
void declare_symbol_options(option_list& options, symbol_options& target);

// All of them, or those that --thread names.
result<std::vector<thread_info>> choose_threads(const trace& source, std::optional<pid_t> tid);

struct view_context {
  const trace_file& file;
  resolver& code;
  std::vector<thread_info> threads;  // Those that were asked for.
  bool thread_was_named = false;
  output& out;
};

// A subcommand that prints something about a trace file. This opens the file and the output, and
// afterwards tells of damage and of missing files.
class view_command : public subcommand {
 public:
  void declare(option_list& options) final;
  int run() final;

 protected:
  virtual void declare_own(option_list& options) = 0;
  // Returns the exit status.
  virtual int print(view_context& view) = 0;
  [[nodiscard]] virtual bool is_for_people() const { return true; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::optional<pid_t> tid_;
  symbol_options symbols_;
  std::string colour_ = "auto";
  bool full_names_ = false;
  bool no_pager_ = false;
};

}  // namespace bts::tool
