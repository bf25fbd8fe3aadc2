// SPDX-License-Identifier: MIT
#include "signal_numbers.hpp"

#include <algorithm>
#include <csignal>
#include <iterator>

namespace bts::gdb {
namespace {

// Indexed by GDB's number; 0 stands for a signal that Linux lacks.
constexpr int classic_signals[] = {0,        SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP,   SIGABRT,
                                   0,        SIGFPE,  SIGKILL, SIGBUS,  SIGSEGV, SIGSYS,    SIGPIPE,
                                   SIGALRM,  SIGTERM, SIGURG,  SIGSTOP, SIGTSTP, SIGCONT,   SIGCHLD,
                                   SIGTTIN,  SIGTTOU, SIGIO,   SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF,
                                   SIGWINCH, 0,       SIGUSR1, SIGUSR2, SIGPWR};

constexpr int gdb_realtime_33 = 45;  // 34 to 63 follow it.
constexpr int gdb_realtime_32 = 77;
constexpr int gdb_realtime_64 = 78;
constexpr int gdb_unknown_signal = 143;

}  // namespace

int to_gdb_signal(int linux_signal) {
  if (linux_signal == 32) return gdb_realtime_32;
  if (linux_signal == 64) return gdb_realtime_64;
  if (linux_signal > 32) return gdb_realtime_33 + linux_signal - 33;
  const auto* found = std::ranges::find(classic_signals, linux_signal);
  if (found == std::end(classic_signals)) return gdb_unknown_signal;
  return static_cast<int>(found - classic_signals);
}

int to_linux_signal(int gdb_signal) {
  for (int signal = 1; signal < NSIG; ++signal)
    if (to_gdb_signal(signal) == gdb_signal) return signal;
  return 0;
}

}  // namespace bts::gdb
