// SPDX-License-Identifier: MIT
#include "session/run_control.hpp"

#include "session/thread_state.hpp"
#include "support/errors.hpp"
#include "support/monotonic.hpp"

namespace bts {

result<void> run_control::resume(run_mode mode, int signal) {
  if (signal < 0 || signal >= NSIG) {
    return make_error(error_code::invalid_argument, "there is no signal " + std::to_string(signal));
  }
  thread_.enter(thread_phase::held);
  mode_ = mode;
  if (const auto fired = thread_.evidence.set_trigger(nullptr))
    thread_.triggers().note_resumed(*fired);
  if (thread_.is_recorded()) thread_.recording->paused(false);
  if (signal == 0) return go();
  // A debugger that signals a thread at a breakpoint expects to meet it again after the handler.
  if (reported_signal_ == 0) reported_breakpoint_ = {};
  if (thread_.task.last_stop() == stop_kind::signal) return deliver(signal);
  thread_.signals.send(signal);
  return go();
}

result<void> run_control::interrupt() {
  if (thread_.is_paused() || thread_.phase() == thread_phase::exiting) return {};
  interrupt_wanted_ = true;
  return thread_.task.interrupt();
}

stop run_control::pause(stop_reason reason, int signal) {
  thread_.enter(thread_phase::paused);
  interrupt_wanted_ = false;
  reported_signal_ = signal;
  if (reason == stop_reason::breakpoint) reported_breakpoint_ = here();
  if (thread_.is_recorded()) thread_.recording->paused(true);
  (void)thread_.task.flush();
  return {.reason = reason,
          .thread = thread_.info.id,
          .pid = thread_.info.pid,
          .tid = thread_.info.tid,
          .signal = signal,
          .address = reason == stop_reason::breakpoint ? thread_.task.pc() : 0};
}

handled run_control::finish_step() {
  if (mode_ == run_mode::one_instruction) return pause(stop_reason::stepped);
  return proceed();
}

handled run_control::proceed() {
  if (thread_.calls.is_in_call()) {
    // The caller is to see the thread between instructions, and any stop uses up an interrupt.
    if (interrupt_wanted_) BTS_TRY(thread_.task.interrupt());
  } else if (thread_.catcher.owes_return()) {
    return thread_.catcher.report_return();
  } else if (interrupt_wanted_) {
    return pause(stop_reason::interrupted);
  } else if (thread_.task.last_stop() != stop_kind::group_stop && has_breakpoint_here()) {
    if (const auto reason = meet_breakpoint()) return pause(*reason);
  }
  BTS_TRY(go());
  return std::nullopt;
}

// The caller's own breakpoint is reported as that, even if a trigger fires there too.
std::optional<stop_reason> run_control::meet_breakpoint() {
  const bool is_new = std::exchange(reported_breakpoint_, here()) != here();
  const tripwire* wire = thread_.space->tripwires.find(thread_.task.pc());
  const bool is_callers = wire == nullptr || wire->is_breakpoint_too;
  const auto fired = thread_.triggers().pass(thread_, is_new);
  thread_.evidence.set_trigger(fired);
  if (is_new && is_callers) return stop_reason::breakpoint;
  if (!has_breakpoint_here()) reported_breakpoint_ = {};
  return fired ? std::optional(stop_reason::triggered) : std::nullopt;
}

result<void> run_control::deliver(int signal) {
  if (!interrupt_wanted_ && thread_.signals.is_ignored(signal)) return go();
  BTS_TRY(thread_.signals.begin(signal));
  const bool may_run_on = mode_ == run_mode::freely && !interrupt_wanted_ && !owes_group_stop_ &&
                          loaded_watchpoints_ == thread_.space->watchpoints;
  if (may_run_on && BTS_TRY(thread_.signals.deliver_unseen(signal))) return {};
  BTS_TRY(bounce(signal));
  // If the signal kills the process, each other thread goes from the stop that it is in to its exit
  // stop. Serving it in that instant would pass the second by, and lose its stack.
  if (thread_.space->threads.size() > 1 && !thread_.signals.was_last_handled(signal))
    (void)thread_.task.stops_by(monotonic_ns() + interrupt_patience_ns);
  return {};
}

// Whatever the kernel has in hand for the thread comes first. Only then does it run instructions.
result<void> run_control::go() {
  tracee& task = thread_.task;
  if (loaded_watchpoints_ != thread_.space->watchpoints) {
    BTS_TRY(thread_.space->watchpoints.load_into(task));
    loaded_watchpoints_ = thread_.space->watchpoints;
  }
  if (thread_.catcher.is_at_entry()) {
    thread_.catcher.leave_entry();
    BTS_TRY(thread_.calls.enter());
  }
  if (thread_.calls.is_in_call()) return thread_.run_in_kernel();
  if (task.last_stop() == stop_kind::group_stop) {
    thread_.enter(thread_phase::job_stopped);
    return task.resume(PTRACE_LISTEN);
  }
  if (std::exchange(owes_group_stop_, false)) return bounce();
  if (will_restart(task.regs())) {
    // Only the kernel's signal loop restarts a call, and it must see the program's own mask.
    BTS_TRY(thread_.shield.reveal(task));
    return task.last_stop() == stop_kind::system_call ? bounce() : thread_.run_in_kernel();
  }
  // A bad signal frame makes sigreturn fault, and no source must take that for its own doing.
  if (task.last_stop() == stop_kind::system_call && task.has_undelivered_fault()) {
    return thread_.run_in_kernel();
  }
  if (must_report_breakpoint() || thread_.catcher.owes_return()) return bounce();
  ran_from_ = task.pc();
  return thread_.signals.run_with_respite(has_breakpoint_here() ? run_mode::one_instruction
                                                                : mode_);
}

// Brings about a stop inside the kernel's signal loop, with no instruction run.
result<void> run_control::bounce(int signal) {
  BTS_TRY(thread_.task.interrupt());
  return thread_.run_in_kernel(signal);
}

run_control::frame_position run_control::here() const {
  return {thread_.task.pc(), stack_pointer(thread_.task.regs())};
}

bool run_control::has_breakpoint_here() const {
  return thread_.space->breakpoints.contains(thread_.task.pc()) &&
         !will_restart(thread_.task.regs());
}

bool run_control::must_report_breakpoint() const {
  return has_breakpoint_here() && reported_breakpoint_ != here();
}

void run_control::forget_breakpoint_at(std::uint64_t address) {
  if (reported_breakpoint_.pc == address) reported_breakpoint_ = {};
}

void run_control::note_new_program() {
  loaded_watchpoints_ = {};
  reported_breakpoint_ = {};
}

result<std::optional<std::uint64_t>> run_control::fired_watchpoint() const {
  const siginfo_t& info = thread_.task.signal_info();
  if (loaded_watchpoints_.empty() || info.si_signo != SIGTRAP ||
      (info.si_code != TRAP_HWBKPT && info.si_code != TRAP_TRACE)) {
    return std::nullopt;
  }
  return loaded_watchpoints_.take_hit(thread_.task);
}

void run_control::unload_watchpoints() {
  if (loaded_watchpoints_.empty()) return;
  loaded_watchpoints_ = {};
  (void)loaded_watchpoints_.load_into(thread_.task);
}

}  // namespace bts
