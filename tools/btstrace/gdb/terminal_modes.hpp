// SPDX-License-Identifier: MIT
#pragma once

#include <termios.h>

#include <optional>

namespace bts::gdb {

// GDB leaves the terminal alone for a remote target, so a program that had turned echo off would
// leave it off at the prompt. This gives each of the two its own modes.
class terminal_modes {
 public:
  terminal_modes();
  terminal_modes(const terminal_modes&) = delete;
  terminal_modes& operator=(const terminal_modes&) = delete;

  void give_to_program();
  void give_to_gdb();

 private:
  std::optional<termios> original_;
  std::optional<termios> of_program_;  // While GDB has the terminal, if they differ.
  bool program_has_it_ = false;
};

}  // namespace bts::gdb
