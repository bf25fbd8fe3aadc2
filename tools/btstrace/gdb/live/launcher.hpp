// SPDX-License-Identifier: MIT
// Starts sessions the way the user and GDB have asked.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include <bts/session.hpp>

#include "gdb/inferior.hpp"

namespace bts::gdb {

class launcher {
 public:
  // Programs start with the signal mask `mask`.
  launcher(source_kind source, std::optional<std::uint64_t> ring_records, const sigset_t& mask);

  [[nodiscard]] std::uint64_t ring_records() const { return options_.ring_records; }

  // For every program, before those that GDB asks for.
  std::vector<redirection> usual_redirections;

  // Makes this the last program, without starting it.
  void remember(std::vector<std::string> arguments) { last_arguments_ = std::move(arguments); }
  result<session> launch(launch_request wanted);
  [[nodiscard]] result<session> attach(pid_t pid) const;

 private:
  session_options options_;
  sigset_t mask_;
  std::vector<std::string> last_arguments_;
};

}  // namespace bts::gdb
