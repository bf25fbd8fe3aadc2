// SPDX-License-Identifier: MIT
// What to ask of a process, whatever records it: which program to run, and what to watch.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace bts {

struct command {
  std::vector<std::string> arguments;  // The first names the program, and is looked up in PATH.
  std::optional<std::vector<std::string>> environment{};  // The caller's, if not given.
  // Runs in the child just before exec, where only async-signal-safe calls may be made. The child
  // has the signal mask of the caller, less SIGCHLD.
  std::function<void()> prepare_child{};
};

enum class watch_kind { write, access };

}  // namespace bts
