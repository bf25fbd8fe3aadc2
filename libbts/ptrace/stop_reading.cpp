// SPDX-License-Identifier: MIT
#include "ptrace/stop_reading.hpp"

#include <cerrno>

#include "ptrace/kernel_calls.hpp"
#include "support/proc_files.hpp"

namespace bts::emulation {

// Outside a signal stop, si_code holds the upper part of the wait status.
std::optional<present_stop> read_present_stop(pid_t tid) {
  // PTRACE_EVENTMSG_SYSCALL_ENTRY and _EXIT, whose header conflicts with glibc's.
  constexpr unsigned long entry_message = 1;
  constexpr unsigned long exit_message = 2;
  siginfo_t info{};
  const long read = kernel_ptrace({PTRACE_GETSIGINFO, tid, 0, as_word(&info)});
  if (read == -EINVAL) return present_stop{W_STOPCODE(SIGSTOP)};  // A group stop, if not seized.
  if (read < 0) return std::nullopt;

  if (info.si_code > 0xff && (info.si_code & 0xff) == info.si_signo) {
    const int status = W_STOPCODE(info.si_code);
    return present_stop{status, event_of(status) == PTRACE_EVENT_SECCOMP, is_event_in_call(status)};
  }
  unsigned long message = 0;
  if (info.si_signo == SIGTRAP && (info.si_code == SIGTRAP || info.si_code == system_call_trap)) {
    kernel_ptrace({PTRACE_GETEVENTMSG, tid, 0, as_word(&message)});
  }
  const bool enters = message == entry_message;
  const bool is_call_stop = enters || message == exit_message;
  return present_stop{W_STOPCODE(is_call_stop ? system_call_trap : info.si_signo), enters, enters};
}

signal_outcome predict_outcome(pid_t tid, int signal, signal_set also_ignored) {
  constexpr signal_set ignored_by_default =
      signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  const proc_status status(tid);
  const signal_set bit = signal_bit(signal);
  if (status.number("SigBlk", 16) & bit) return signal_outcome::stays_pending;
  if (status.number("SigCgt", 16) & bit) return signal_outcome::handled;
  if ((status.number("SigIgn", 16) | also_ignored | ignored_by_default) & bit) {
    return signal_outcome::ignored;
  }
  return dumps_core_by_default(signal) ? signal_outcome::dumps_core
                                       : signal_outcome::stops_or_kills;
}

bool has_signal_due(pid_t tid) {
  const proc_status status(tid);
  return (status.number("SigPnd", 16) | status.number("ShdPnd", 16)) & ~status.number("SigBlk", 16);
}

void unmark_system_call_stop(pid_t tid) {
  siginfo_t info{};
  if (kernel_ptrace({PTRACE_GETSIGINFO, tid, 0, as_word(&info)}) < 0) return;
  info.si_code = SIGTRAP;
  kernel_ptrace({PTRACE_SETSIGINFO, tid, 0, as_word(&info)});
}

}  // namespace bts::emulation
