// SPDX-License-Identifier: MIT
#pragma once

#include <termios.h>

#include <optional>

namespace bts::gdb {

// GDB leaves the terminal alone for a remote target, so a program that had turned echo off would
// leave it off at the prompt. This gives each of the two its own modes, and takes the foreground
// back from a program that has claimed it, as a shell does.
class shared_terminal {
 public:
  shared_terminal();
  shared_terminal(const shared_terminal&) = delete;
  shared_terminal& operator=(const shared_terminal&) = delete;

  void give_to_program();
  void give_to_gdb();

 private:
  std::optional<termios> original_;
  std::optional<termios> of_program_;  // While GDB has the terminal, if they differ.
  pid_t group_of_program_ = 0;         // While GDB has the terminal, if the program had claimed it.
  bool program_has_it_ = false;
};

}  // namespace bts::gdb
