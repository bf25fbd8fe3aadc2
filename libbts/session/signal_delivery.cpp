// SPDX-License-Identifier: MIT
#include "session/signal_delivery.hpp"

#include <sched.h>
#include <unistd.h>

#include "session/fault_keeper.hpp"
#include "session/thread_state.hpp"
#include "support/monotonic.hpp"

namespace bts {
namespace {

// A signal that comes this soon after the last has left the thread next to no time of its own.
constexpr std::chrono::microseconds hard_on_the_heels{150};
constexpr unsigned arrivals_before_respite = 3;
constexpr std::chrono::microseconds respite_time{1000};

bool dumps_core(pid_t tid, int signal) {
  if (!dumps_core_by_default(signal)) return false;
  const proc_status status(tid);
  const signal_set survived =
      status.number("SigCgt", 16) | status.number("SigIgn", 16) | status.number("SigBlk", 16);
  return !(survived & signal_bit(signal));
}

// Whether such signals can keep coming whatever the thread does, and merge while they are pending.
// Those that an instruction can raise are never blocked: the kernel would forget their handlers.
bool can_be_put_off(const siginfo_t& info, pid_t own_pid) {
  constexpr int first_queued_signal = 32;
  if (is_fault({.si_signo = info.si_signo, .si_code = SI_KERNEL}) || info.si_signo == SIGSTOP) {
    return false;
  }
  if (info.si_code == SI_TIMER || info.si_code > 0) return true;
  return info.si_signo < first_queued_signal && info.si_pid != own_pid;
}

}  // namespace

signal_delivered signal_delivery::signal_in_flight::as_event() const {
  const auto address = is_fault(info) ? reinterpret_cast<std::uint64_t>(info.si_addr) : 0;
  return {info.si_signo, info.si_code, address, pc, 0, crash};
}

result<signal_delivery::fate> signal_delivery::sort() {
  const bool forced = thread_.task.faulted();
  BTS_TRY(thread_.shield.recognise(thread_.task));
  const siginfo_t& info = thread_.task.signal_info();
  const signal_set bit = signal_bit(info.si_signo);
  if (forced) {
    thread_.shield.note_forced(bit);
    thread_.process->ignored &= ~bit;
    return fate::reported;
  }
  if (thread_.shield.hidden() & bit) {
    thread_.shield.hold(info);
    return fate::swallowed;
  }
  if (thread_.process->ignored & bit) return fate::swallowed;
  if ((requested_ & bit) && sent_by_tracer(info)) {
    requested_ &= ~bit;
    return fate::requested;
  }
  note_arrival(info);
  return fate::reported;
}

void signal_delivery::send(int signal) {
  requested_ |= signal_bit(signal);
  tgkill(thread_.info.pid, thread_.info.tid, signal);
}

// Asking is much cheaper than the stop that would show it, but is not worth while for all signals.
bool signal_delivery::is_ignored(int signal) {
  constexpr signal_set ignored_by_default =
      signal_bit(SIGCHLD) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  const signal_set bit = signal_bit(signal);
  if (!(bit & ignored_by_default & ~handled_) || signal != thread_.task.signal_info().si_signo ||
      (proc_status(thread_.task.tid()).number("SigCgt", 16) & bit)) {
    return false;
  }
  note_signal_over();
  return true;
}

result<void> signal_delivery::begin(int signal) {
  const tracee& task = thread_.task;
  if (thread_.is_recorded()) thread_.recording->before_diversion();
  BTS_TRY(thread_.shield.reveal(task));
  // A core file is to show every thread in the program's own code.
  if (thread_.space->extension && thread_.space->threads.size() > 1 &&
      dumps_core(task.tid(), signal)) {
    thread_.keep_others_native();
  }

  thread_.evidence.before_signal();
  siginfo_t info = task.signal_info();
  if (info.si_signo != signal) info = {.si_signo = signal, .si_code = SI_USER};
  // The kernel answers a handler that it can't enter with a SIGSEGV that says nothing.
  in_flight_ = std::exchange(undelivered_, std::nullopt);
  if (!in_flight_ || in_flight_->pc != task.pc() || signal != SIGSEGV ||
      info.si_code != SI_KERNEL) {
    in_flight_ = {
        info, task.pc(), stack_pointer(task.regs()),
        needs_registers(info, task.regs()) ? capture_crash(thread_, task.regs()) : nullptr};
  }
  return {};
}

// A signal other than the one that the thread stopped for may be blocked, and enter no handler.
result<bool> signal_delivery::deliver_unseen(int signal) {
  if (!thread_.is_recorded() || thread_.is_left_out() || thread_.must_stop_after_handler ||
      signal != thread_.task.signal_info().si_signo) {
    return false;
  }
  over_at_ = clock::now();
  position_when_over_ = thread_.position();
  const std::uint64_t began_ns = monotonic_ns();
  if (!BTS_TRY(thread_.recording->deliver(signal))) return false;
  thread_.clock().resumed(began_ns);
  thread_.enter(thread_phase::running);
  return true;
}

std::optional<event> signal_delivery::finish_unseen(std::uint64_t handler) {
  const auto signal = std::exchange(in_flight_, std::nullopt);
  if (!signal) return std::nullopt;
  signal_delivered entered = signal->as_event();
  entered.handler = handler;
  return event{position_when_over_, entered};
}

void signal_delivery::note_handler_returned_unseen(sequence_number sequence) {
  if (thread_.must_stop_after_handler) note_signal_over();
  position_when_over_ = sequence;
}

// Only entering a handler moves the stack pointer.
bool signal_delivery::finish() {
  const auto signal = std::exchange(in_flight_, std::nullopt);
  if (!signal) return false;
  note_signal_over();
  if (stack_pointer(thread_.task.regs()) == signal->stack_pointer) {
    handled_ &= ~signal_bit(signal->info.si_signo);
    if (signal->info.si_signo == SIGSEGV && is_fault(signal->info)) undelivered_ = signal;
    // Linux spares a namespace's first process for as long as it is traced. It has crashed even so.
    if (is_fault(signal->info) && innermost_id(thread_.info.pid) == 1 &&
        !thread_.task.has_undelivered_fault() &&
        dumps_core(thread_.task.tid(), signal->info.si_signo)) {
      signal_delivered fatal = signal->as_event();
      fatal.crash = capture_crash(thread_, thread_.task.regs());
      thread_.add_event(fatal);
    }
    return false;
  }
  handled_ |= signal_bit(signal->info.si_signo);
  signal_delivered entered = signal->as_event();
  entered.handler = thread_.task.pc();
  thread_.add_event(entered);
  return true;
}

void signal_delivery::note_death(int wait_status, bool is_stopped) {
  // A seccomp filter kills with no stop for its signal.
  if (!in_flight_ && is_stopped && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGSYS &&
      thread_.policy.kills(call_entered(thread_.task.regs(), thread_.task.is_32_bit())) &&
      came_by_system_call(thread_.task.regs())) {
    constexpr int by_seccomp = 1;  // An si_code.
    in_flight_ = {{.si_signo = SIGSYS, .si_code = by_seccomp}, thread_.task.pc()};
  }
  if (!in_flight_) return;
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == in_flight_->info.si_signo) {
    signal_delivered fatal = std::exchange(in_flight_, std::nullopt)->as_event();
    if (is_stopped) fatal.crash = capture_crash(thread_, thread_.task.regs());
    thread_.add_event(fatal);
  } else if (is_stopped) {
    finish();
  }
}

// A stop signal does make those calls fail, traced or not.
void signal_delivery::manage_interrupted_call() {
  tracee& task = thread_.task;
  if (task.last_stop() == stop_kind::group_stop) {
    if ((hides_eintr_ && will_restart(task.regs())) || failed_by_being_woken(task.regs())) {
      fail_for_good(task.edit_regs());
    }
  } else if (failed_by_being_woken(task.regs())) {
    restart_unless_handled(task.edit_regs());
    hides_eintr_ = true;
  } else if (!will_restart(task.regs())) {
    hides_eintr_ = false;
  }
}

void signal_delivery::note_arrival(const siginfo_t& info) {
  thread_.must_stop_after_handler = false;
  if (!can_be_put_off(info, thread_.info.pid)) return;
  // A thread that sleeps in a call until the signal comes has all the time that it wants.
  const bool had_respite = pressing_arrivals_ >= arrivals_before_respite;
  const auto own_time =
      clock::now() - over_at_ - (had_respite ? respite_time : respite_time.zero());
  if (!will_restart(thread_.task.regs()) &&
      (own_time < hard_on_the_heels || thread_.position() == position_when_over_)) {
    pressing_ |= signal_bit(info.si_signo);
    ++pressing_arrivals_;
    thread_.must_stop_after_handler = true;
  } else {
    pressing_ = pressing_arrivals_ = 0;
  }
}

void signal_delivery::note_signal_over() {
  over_at_ = clock::now();
  position_when_over_ = thread_.position();
  if (pressing_arrivals_ >= arrivals_before_respite) thread_.shield.defer(pressing_);
}

// The library has no timer of its own, so it must not return while the signal is blocked.
result<void> signal_delivery::run_with_respite(run_mode mode) {
  const clock::time_point end = over_at_ + respite_time;
  if (thread_.shield.defers_any() && clock::now() >= end) thread_.shield.defer(0);
  BTS_TRY(thread_.run(mode));
  if (!thread_.shield.defers_any()) return {};
  while (!thread_.task.pending_status()) {
    if (clock::now() >= end) return thread_.task.interrupt();
    if (!thread_.is_recorded() || !thread_.recording->attend()) sched_yield();
  }
  return {};
}

}  // namespace bts
