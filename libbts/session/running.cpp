// SPDX-License-Identifier: MIT
#include "session/crash.hpp"
#include "session/tracer.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

bool has_breakpoint_here(const thread_state& thread) {
  return thread.space->breakpoints.contains(thread.task.regs().rip) &&
         !will_restart(thread.task.regs());
}

bool must_report_breakpoint(const thread_state& thread) {
  return has_breakpoint_here(thread) && thread.passed_breakpoint != thread.here();
}

// Brings about a stop inside the kernel's signal loop, with no instruction run.
result<void> bounce(thread_state& thread, int signal = 0) {
  BTS_TRY(thread.task.interrupt());
  return thread.task.resume(PTRACE_SYSCALL, signal);
}

bool dumps_core(const thread_state& thread, int signal) {
  constexpr signal_set core_signals =
      signal_bit(SIGQUIT) | signal_bit(SIGILL) | signal_bit(SIGTRAP) | signal_bit(SIGABRT) |
      signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGSEGV) | signal_bit(SIGXCPU) |
      signal_bit(SIGXFSZ) | signal_bit(SIGSYS);
  if (!(core_signals & signal_bit(signal))) return false;
  const proc_status status(thread.task.tid());
  const signal_set survived =
      status.number("SigCgt", 16) | status.number("SigIgn", 16) | status.number("SigBlk", 16);
  return !(survived & signal_bit(signal));
}

thread_state::signal_in_flight describe_delivery(thread_state& thread, const siginfo_t& info) {
  const registers& regs = thread.task.regs();
  // The kernel answers a handler that it can't enter with a SIGSEGV that says nothing.
  const auto earlier = std::exchange(thread.undelivered, std::nullopt);
  if (earlier && earlier->pc == regs.rip && info.si_signo == SIGSEGV && info.si_code == SI_KERNEL)
    return *earlier;
  return {info, regs.rip, regs.rsp, needs_registers(info, regs) ? capture_crash(thread) : nullptr};
}

}  // namespace

stop tracer::pause(thread_state& thread, stop_reason reason) {
  thread.state = thread_state::phase::paused;
  thread.interrupt_wanted = false;
  thread.reported_signal = 0;
  if (reason == stop_reason::breakpoint) thread.passed_breakpoint = thread.here();
  if (thread.is_recorded()) thread.recording->paused(true);
  (void)thread.task.flush();
  return {.reason = reason,
          .thread = thread.info.id,
          .pid = thread.info.pid,
          .tid = thread.info.tid,
          .address = reason == stop_reason::breakpoint ? thread.task.regs().rip : 0};
}

handled tracer::step_done(thread_state& thread) {
  if (thread.mode == run_mode::one_instruction) return pause(thread, stop_reason::stepped);
  return proceed(thread);
}

// After a stop that is nothing to the caller in itself.
handled tracer::proceed(thread_state& thread) {
  if (thread.call) {
    // Any stop uses up an interrupt.
    if (thread.interrupt_wanted) BTS_TRY(thread.task.interrupt());
  } else if (thread.interrupt_wanted) {
    return pause(thread, stop_reason::interrupted);
  } else if (thread.task.last_stop() != stop_kind::group_stop && must_report_breakpoint(thread)) {
    return pause(thread, stop_reason::breakpoint);
  }
  BTS_TRY(go(thread));
  return std::nullopt;
}

result<void> tracer::go(thread_state& thread) {
  tracee& task = thread.task;
  if (thread.loaded_watchpoints != thread.space->watchpoints) {
    BTS_TRY(thread.space->watchpoints.load_into(task));
    thread.loaded_watchpoints = thread.space->watchpoints;
  }
  if (thread.call) return task.resume(PTRACE_SYSCALL);
  if (task.last_stop() == stop_kind::group_stop) {
    thread.listening = true;
    return task.resume(PTRACE_LISTEN);
  }
  if (std::exchange(thread.owes_group_stop, false)) return bounce(thread);
  if (will_restart(task.regs())) {
    // Only the signal loop restarts a call, and it must see the program's own mask.
    BTS_TRY(thread.shield.reveal(task));
    return task.last_stop() == stop_kind::system_call ? bounce(thread)
                                                      : task.resume(PTRACE_SYSCALL);
  }
  // A bad signal frame makes sigreturn fault, and no source must take that for its own doing.
  if (task.last_stop() == stop_kind::system_call && task.has_undelivered_fault()) {
    return task.resume(PTRACE_SYSCALL);
  }
  if (must_report_breakpoint(thread)) return bounce(thread);
  thread.stepped_from = task.regs().rip;
  return thread.run(has_breakpoint_here(thread) ? run_mode::one_instruction : thread.mode);
}

// At a signal stop. The next stop comes before the handler's first instruction.
result<void> tracer::deliver(thread_state& thread, int signal) {
  if (thread.is_recorded()) thread.recording->before_diversion();
  BTS_TRY(thread.shield.reveal(thread.task));
  if (thread.space->extension && thread.space->threads.size() > 1 && dumps_core(thread, signal)) {
    thread.keep_others_native();
  }
  siginfo_t info = thread.task.signal_info();
  if (info.si_signo != signal) info = {.si_signo = signal, .si_code = SI_USER};
  thread.delivery = describe_delivery(thread, info);
  return bounce(thread, signal);
}

result<void> tracer::resume(thread_state& thread, run_mode mode, int signal) {
  if (signal < 0 || signal > 64) {
    return make_error(error_code::invalid_argument, "there is no signal " + std::to_string(signal));
  }
  thread.state = thread_state::phase::running;
  thread.mode = mode;
  if (thread.is_recorded()) thread.recording->paused(false);
  // A debugger that signals a thread at a breakpoint expects to meet it again after the handler.
  if (signal != 0 && thread.reported_signal == 0) thread.passed_breakpoint = {};
  const bool delivers = signal != 0 && thread.task.last_stop() == stop_kind::signal;
  if (signal != 0 && !delivers) {
    thread.sent_signals |= signal_bit(signal);
    tgkill(thread.info.pid, thread.info.tid, signal);
  }
  auto resumed = delivers ? deliver(thread, signal) : go(thread);
  return resumed || was_killed(resumed.error()) ? result<void>{} : resumed;
}

result<void> tracer::interrupt(thread_state& thread) {
  if (thread.state != thread_state::phase::running) return {};
  thread.interrupt_wanted = true;
  auto sent = thread.task.interrupt();
  return sent || was_killed(sent.error()) ? result<void>{} : sent;
}

}  // namespace bts
