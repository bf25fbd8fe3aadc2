// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "private_directory.hpp"
#include "protocol/redirection.hpp"
#include "transport/listener.hpp"

namespace bts::gdb {

// A GDB that is our child, and the private directory through which it finds the stub.
class front_end {
 public:
  enum class target_kind { live, saved };

  // What GDB's standard input and output carry, if it gets these options.
  enum class interface { console, mi, dap };
  static interface interface_of(const std::vector<std::string>& options);
  // Where a program's standard streams have to go, if GDB gets these options: to the terminal that
  // --tty names, or out of the way of MI and DAP. Empty if it can share GDB's.
  static std::vector<redirection> program_streams(const std::vector<std::string>& options);

  explicit front_end(private_directory directory) : directory_(std::move(directory)) {}

  [[nodiscard]] result<listener> listen() const;
  // GDB connects and starts recording before it runs the commands among `options`.
  result<void> start(target_kind kind, const std::vector<std::string>& options,
                     const sigset_t& mask);

  // For whoever reaps all children. Ignores a status that is not GDB's.
  void take_status(pid_t pid, int wait_status);
  bool has_exited();
  // Sends GDB `signal` unless that is 0, and returns its exit status as a shell would.
  int wait(int signal);

 private:
  private_directory directory_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace bts::gdb
