// SPDX-License-Identifier: MIT
// What the kernel can tell about the stop that a thread is in, whoever has waited for it.
#pragma once

#include <sys/wait.h>

#include <optional>

#include "process/tracee.hpp"

namespace bts::emulation {

inline constexpr int system_call_trap = SIGTRAP | 0x80;

constexpr int event_of(int wait_status) {
  return wait_status >> 16;
}

// Whether the stop is one that a thread makes in the middle of a system call, or of its exit.
constexpr bool is_event_in_call(int wait_status) {
  return event_of(wait_status) != 0 && event_of(wait_status) != PTRACE_EVENT_STOP;
}

// Whether a signal stop is the one that a stepped thread makes at the start of a handler. It has
// no signal that could be delivered.
inline bool is_handler_entry(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && info.si_code == SIGTRAP;
}

struct present_stop {
  int wait_status = 0;       // As it would be with PTRACE_O_TRACESYSGOOD.
  bool enters_call = false;  // The tracer can still change which call is made.
  bool is_in_call = false;   // That, or at a later stop before the one on the way out.
};

// Nothing unless the thread is in a ptrace stop of the calling thread.
std::optional<present_stop> read_present_stop(pid_t tid);

// What would become of a signal that the thread were resumed with now.
enum class signal_outcome { stays_pending, ignored, handled, dumps_core, stops_or_kills };
// `also_ignored` are those that the kernel has forgotten to ignore.
signal_outcome predict_outcome(pid_t tid, int signal, signal_set also_ignored);
// Whether a signal is pending that the thread does not block.
bool has_signal_due(pid_t tid);

// At a system call stop: makes its signal information what it is without PTRACE_O_TRACESYSGOOD.
void unmark_system_call_stop(pid_t tid);

}  // namespace bts::emulation
