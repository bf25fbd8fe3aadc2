// SPDX-License-Identifier: MIT
#include "shared_terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "support/proc_files.hpp"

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

// Or whether its leader is gone. Any other group belongs to the shell that started us.
bool is_led_by_descendant(pid_t group) {
  if (kill(group, 0) != 0) return errno == ESRCH;
  pid_t ancestor = group;
  while (ancestor > 1 && ancestor != getpid())
    ancestor = static_cast<pid_t>(proc_status(ancestor).number("PPid"));
  return ancestor == getpid();
}

// Also from the background, where it would otherwise stop us.
void set_foreground(pid_t group) {
  sigset_t blocked;
  sigset_t before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTTOU);
  sigprocmask(SIG_BLOCK, &blocked, &before);
  tcsetpgrp(STDIN_FILENO, group);
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

shared_terminal::shared_terminal() : original_(current_modes()) {}

void shared_terminal::give_to_program() {
  program_has_it_ = true;
  const auto modes = std::exchange(of_program_, std::nullopt);
  const pid_t group = std::exchange(group_of_program_, 0);
  if (!current_modes()) return;
  if (modes) tcsetattr(STDIN_FILENO, TCSANOW, &*modes);
  if (group != 0 && kill(-group, 0) == 0) set_foreground(group);
}

void shared_terminal::give_to_gdb() {
  if (!std::exchange(program_has_it_, false) || !original_) return;
  if (const pid_t group = tcgetpgrp(STDIN_FILENO);
      group > 0 && group != getpgrp() && is_led_by_descendant(group)) {
    group_of_program_ = group;
    set_foreground(getpgrp());
  }
  const auto modes = current_modes();
  if (!modes || are_same(*modes, *original_)) return;
  if (group_of_program_ == 0 && are_readline_modes(*modes)) return;
  of_program_ = modes;
  tcsetattr(STDIN_FILENO, TCSANOW, &*original_);
}

}  // namespace bts::gdb
