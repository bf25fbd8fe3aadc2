// SPDX-License-Identifier: MIT
#include "terminal_modes.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace bts::gdb {
namespace {

// Nothing unless we are in the terminal's foreground.
std::optional<termios> current_modes() {
  termios modes{};
  if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &modes) != 0)
    return std::nullopt;
  return modes;
}

bool are_same(const termios& a, const termios& b) {
  return a.c_iflag == b.c_iflag && a.c_oflag == b.c_oflag && a.c_lflag == b.c_lflag &&
         std::ranges::equal(a.c_cc, b.c_cc);
}

// After `continue &`, GDB is at its prompt when the program stops. Readline shows by turning off
// the key for "literal next", which raw mode as other programs set it leaves alone.
bool are_readline_modes(const termios& modes) {
  return (modes.c_lflag & ICANON) == 0 && modes.c_cc[VLNEXT] == _POSIX_VDISABLE;
}

}  // namespace

terminal_modes::terminal_modes() : original_(current_modes()) {}

void terminal_modes::give_to_program() {
  program_has_it_ = true;
  const auto modes = std::exchange(of_program_, std::nullopt);
  if (modes && current_modes()) tcsetattr(STDIN_FILENO, TCSANOW, &*modes);
}

void terminal_modes::give_to_gdb() {
  if (!std::exchange(program_has_it_, false) || !original_) return;
  const auto modes = current_modes();
  if (!modes || are_same(*modes, *original_) || are_readline_modes(*modes)) return;
  of_program_ = modes;
  tcsetattr(STDIN_FILENO, TCSANOW, &*original_);
}

}  // namespace bts::gdb
