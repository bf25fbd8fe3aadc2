// SPDX-License-Identifier: MIT
// The redirections in GDB's `run`, which arrive among the program's arguments.
#pragma once

#include <string>
#include <vector>

namespace bts::gdb {

// Of standard input, output or error. They take effect in order, as in a shell.
struct redirection {
  enum class type { read, write, append, copy };
  int descriptor = 0;
  type kind = type::read;
  std::string path;  // Empty for a copy.
  int copied = 0;    // The descriptor that a copy is made of.
  friend bool operator==(const redirection&, const redirection&) = default;
};

// Removes them from `arguments`, whose first is the program. The forms are <FILE, >FILE, >>FILE and
// >&N, each with an optional descriptor from 0 to 2 before it, and &>FILE and &>>FILE; FILE may be
// the next argument. GDB has taken the quotes away, so anything else that has < or > stays an
// argument.
std::vector<redirection> take_redirections(std::vector<std::string>& arguments);

}  // namespace bts::gdb
