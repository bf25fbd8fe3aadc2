// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "transport/listener.hpp"

namespace bts::gdb {

// A GDB that is our child, and the private directory through which it finds the stub.
class front_end {
 public:
  front_end() = default;
  front_end(const front_end&) = delete;
  front_end& operator=(const front_end&) = delete;
  ~front_end();

  result<listener> listen();
  // GDB connects and starts recording before it runs the commands among `options`.
  result<void> start(const std::vector<std::string>& options, const sigset_t& mask);

  // For whoever reaps all children. Ignores a status that is not GDB's.
  void take_status(pid_t pid, int wait_status);
  bool has_exited();
  // Sends GDB `signal` unless that is 0, and returns its exit status as a shell would.
  int wait(int signal);

 private:
  [[nodiscard]] std::string socket_path() const { return directory_ + "/socket"; }
  [[nodiscard]] std::string script_path() const { return directory_ + "/connect.gdb"; }
  [[nodiscard]] result<void> write_script() const;

  std::string directory_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace bts::gdb
