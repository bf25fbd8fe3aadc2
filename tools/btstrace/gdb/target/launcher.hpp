// SPDX-License-Identifier: MIT
// Starts sessions the way the user and GDB have asked.
#pragma once

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include <bts/session.hpp>

namespace bts::gdb {

class launcher {
 public:
  // Programs start with the signal mask `mask`.
  launcher(source_kind source, std::uint64_t ring_records, const sigset_t& mask);

  [[nodiscard]] std::uint64_t ring_records() const { return options_.ring_records; }

  // An empty program name stands for the last one; so do its arguments, if none are given.
  result<session> launch(std::vector<std::string> arguments);
  [[nodiscard]] result<session> attach(pid_t pid) const;

  void reset_environment();
  void set_variable(const std::string& assignment);
  void unset_variable(std::string_view name);

  std::string directory;  // Empty for our own.
  bool randomizes_addresses = false;

 private:
  session_options options_;
  sigset_t mask_;
  std::vector<std::string> environment_;
  std::vector<std::string> last_arguments_;
};

}  // namespace bts::gdb
