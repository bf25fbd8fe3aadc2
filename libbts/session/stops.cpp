// SPDX-License-Identifier: MIT
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "session/crash.hpp"
#include "session/tracer.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

signal_delivered describe(const thread_state::signal_in_flight& signal) {
  const auto address = reinterpret_cast<std::uint64_t>(signal.info.si_addr);
  return {
      signal.info.si_signo, signal.info.si_code, is_fault(signal.info) ? address : 0, signal.pc, 0,
      signal.crash};
}

bool killed_by(const thread_state::signal_in_flight& signal, int wait_status) {
  return WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == signal.info.si_signo;
}

// A stop signal does make those calls fail, traced or not.
void manage_eintr(thread_state& thread) {
  const stop_kind kind = thread.task.last_stop();
  if (kind == stop_kind::group_stop) {
    if (thread.hides_eintr && will_restart(thread.task.regs()))
      thread.task.edit_regs().rax = -EINTR;
    if (static_cast<long>(thread.task.regs().rax) == -EINTR) thread.task.edit_regs().orig_rax = -1;
  } else if (restart_unless_handled(thread.task)) {
    thread.hides_eintr = true;
  } else if (!will_restart(thread.task.regs())) {
    thread.hides_eintr = false;
  }
}

result<std::optional<std::uint64_t>> fired_watchpoint(const thread_state& thread) {
  const siginfo_t& info = thread.task.signal_info();
  if (thread.loaded_watchpoints.empty() || info.si_signo != SIGTRAP ||
      (info.si_code != TRAP_HWBKPT && info.si_code != TRAP_TRACE)) {
    return std::nullopt;
  }
  return thread.loaded_watchpoints.take_hit(thread.task);
}

}  // namespace

handled tracer::handle(pid_t tid, int wait_status) {
  last_handled_ = tid;
  const auto found = live_.find(tid);
  if (found == live_.end()) {
    if (!owns(tid)) return live_thread(tid).error();
    handle_unannounced(tid, wait_status);
    return std::nullopt;
  }
  if (WIFCONTINUED(wait_status)) return std::nullopt;
  const stop_kind kind = classify(wait_status);
  if (kind == stop_kind::gone) return on_gone(*found->second, wait_status);

  thread_state& thread =
      kind == stop_kind::exec ? find_exec_caller(*found->second) : *found->second;
  thread.state = thread_state::phase::running;  // SIGKILL ends a pause.
  handled outcome = dispatch(thread, wait_status);
  if (thread.is_recorded() && thread.recording->take_watermark()) notify({thread.info.id, false});
  if (!outcome && was_killed(outcome.error())) return std::nullopt;
  return outcome;
}

handled tracer::dispatch(thread_state& thread, int wait_status) {
  const std::optional<verdict> owner = BTS_TRY(thread.examine(wait_status));
  if (!owner) return std::nullopt;
  const stop_kind kind = thread.task.last_stop();
  if (kind == stop_kind::exiting) return on_exiting(thread);
  const bool entered_handler = finish_delivery(thread);
  if (kind != stop_kind::system_call) manage_eintr(thread);

  switch (kind) {
    case stop_kind::signal:
      return on_signal(thread, *owner);
    case stop_kind::system_call: {
      const bool returned = BTS_TRY(on_call_stop(thread));
      if (!returned) return proceed(thread);
      manage_eintr(thread);
      if (const pid_t former = std::exchange(thread.former_tid, 0);
          former && options_.stop_at_exec) {
        stop executed = pause(thread, stop_reason::executed);
        executed.child = former;
        return executed;
      }
      return will_restart(thread.task.regs()) ? proceed(thread) : step_done(thread);
    }
    case stop_kind::new_task:
      return on_new_task(thread);
    case stop_kind::vfork_done:
      return options_.stop_at_fork ? pause(thread, stop_reason::vfork_done) : proceed(thread);
    case stop_kind::exec:
      enter_new_program(thread);
      return proceed(thread);
    default:
      return entered_handler || *owner == verdict::stepped ? step_done(thread) : proceed(thread);
  }
}

// The stop after a delivery shows what came of it: only entering a handler moves the stack.
bool tracer::finish_delivery(thread_state& thread) {
  const auto signal = std::exchange(thread.delivery, std::nullopt);
  if (!signal) return false;
  if (thread.task.regs().rsp == signal->stack_pointer) {
    if (signal->info.si_signo == SIGSEGV && is_fault(signal->info)) thread.undelivered = signal;
    return false;
  }
  signal_delivered entered = describe(*signal);
  entered.handler = thread.task.regs().rip;
  thread.add_event(entered);
  return true;
}

handled tracer::on_signal(thread_state& thread, verdict owner) {
  if (owner == verdict::stepped && thread.passed_breakpoint.pc == thread.stepped_from) {
    thread.passed_breakpoint = {};
  }
  if (const auto address = BTS_TRY(fired_watchpoint(thread))) {
    if (thread.space->watchpoints.watches(*address)) {
      stop fired = pause(thread, stop_reason::watchpoint);
      fired.address = *address;
      return fired;
    }
    if (owner == verdict::not_mine) owner = verdict::mine;
  }
  if (owner == verdict::mine) return proceed(thread);
  if (owner != verdict::not_mine) return step_done(thread);

  const bool forced = thread.task.faulted();
  BTS_TRY(thread.shield.recognise(thread.task));
  const siginfo_t& info = thread.task.signal_info();
  const signal_set bit = signal_bit(info.si_signo);
  if (forced) {
    thread.shield.note_forced(bit);
    thread.process->ignored &= ~bit;
  } else if (thread.shield.hidden() & bit) {
    thread.shield.hold(info);
    return proceed(thread);
  } else if (thread.process->ignored & bit) {
    return proceed(thread);
  } else if ((thread.sent_signals & bit) && sent_by_tracer(info)) {
    thread.sent_signals &= ~bit;
    BTS_TRY(deliver(thread, info.si_signo));
    return std::nullopt;
  }
  stop signalled = pause(thread, stop_reason::signal);
  signalled.signal = thread.reported_signal = info.si_signo;
  return signalled;
}

handled tracer::on_new_task(thread_state& thread) {
  const auto tid = static_cast<pid_t>(BTS_TRY(thread.task.event_message()));
  thread_state* child = adopt_child(thread, tid);
  if (child == nullptr) return proceed(thread);
  thread.awaits_child = false;
  const std::uint64_t flags = thread.call_clone_flags;
  if (!(flags & CLONE_THREAD ? options_.stop_at_clone : options_.stop_at_fork)) {
    BTS_TRY(resume(*child, run_mode::freely, 0));
    return proceed(thread);
  }
  stop created = pause(thread, flags & CLONE_THREAD  ? stop_reason::cloned
                               : flags & CLONE_VFORK ? stop_reason::vforked
                                                     : stop_reason::forked);
  created.child = tid;
  return created;
}

// A thread that calls exec takes over the leader's id, and the leader vanishes without a status.
thread_state& tracer::find_exec_caller(thread_state& leader) {
  const pid_t pid = leader.task.tid();
  const auto message = leader.task.event_message();
  const auto former = live_.find(message ? static_cast<pid_t>(*message) : pid);
  thread_state& caller = former == live_.end() ? leader : *former->second;
  caller.former_tid = caller.task.tid();
  if (&caller == &leader) return caller;
  live_.erase(former);
  end_thread(leader, {leader.final_pc, false, 0});
  caller.task.renumber(pid);
  caller.info.tid = pid;
  live_[pid] = &caller;
  return caller;
}

handled tracer::on_exiting(thread_state& thread) {
  constexpr std::uint64_t exit_group_32 = 252;
  thread.final_pc = thread.task.regs().rip;
  thread.ended_process =
      thread.task.regs().orig_rax == (thread.task.is_32_bit() ? exit_group_32 : SYS_exit_group);
  if (std::string name = thread_name(thread.task.tid()); !name.empty()) {
    thread.info.name = std::move(name);
  }
  rescan_code(*thread.space);
  const auto status = static_cast<int>(BTS_TRY(thread.task.event_message()));
  if (thread.delivery && killed_by(*thread.delivery, status)) {
    signal_delivered fatal = describe(*std::exchange(thread.delivery, std::nullopt));
    fatal.crash = capture_crash(thread);
    thread.add_event(fatal);
  }
  finish_delivery(thread);
  thread.state = thread_state::phase::exiting;
  BTS_TRY(thread.task.resume(PTRACE_CONT));
  return std::nullopt;
}

stop tracer::on_gone(thread_state& thread, int wait_status) {
  if (thread.delivery && killed_by(*thread.delivery, wait_status)) {
    thread.add_event(describe(*thread.delivery));
  }
  end_thread(thread, {thread.final_pc, false, wait_status, thread.ended_process});
  return {.reason = stop_reason::exited,
          .thread = thread.info.id,
          .pid = thread.info.pid,
          .tid = thread.info.tid,
          .wait_status = wait_status};
}

}  // namespace bts
