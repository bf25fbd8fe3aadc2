// SPDX-License-Identifier: MIT
#include "session/stop_handler.hpp"

#include <sched.h>
#include <sys/wait.h>

namespace bts {

handled stop_handler::handle(pid_t tid, int wait_status) {
  thread_state* thread = table_.find_live(tid);
  if (thread == nullptr) {
    if (!unlisted_.owns(tid)) return not_traced(tid);
    unlisted_.handle(tid, wait_status);
    return std::nullopt;
  }
  if (WIFCONTINUED(wait_status)) return std::nullopt;

  // Under the id of a leader, these three may be about a thread that has replaced it by exec. But
  // the leader's own exit stop can also be reaped just before that happens.
  const stop_kind kind = classify(wait_status);
  if (kind == stop_kind::exec || kind == stop_kind::gone ||
      (kind == stop_kind::exiting && thread->task.is_at_exit_stop())) {
    thread = &life_.find_successor(*thread);
  }
  if (kind == stop_kind::gone) return on_gone(*thread, wait_status);

  handled outcome = dispatch(*thread, wait_status);
  if (thread->is_recorded() && thread->recording->take_watermark()) {
    news_.notify({thread->info.id, false});
  }
  return outcome;
}

handled stop_handler::dispatch(thread_state& thread, int wait_status) {
  const std::optional<stop_owner> owner = BTS_TRY(thread.examine(wait_status));
  if (!owner) return std::nullopt;
  thread.calls.leave_unfollowed(code_);
  const stop_kind kind = thread.task.last_stop();
  if (kind == stop_kind::exiting) return on_exiting(thread);
  const bool entered_handler = thread.signals.finish();
  if (kind != stop_kind::system_call) thread.signals.manage_interrupted_call();

  switch (kind) {
    case stop_kind::signal:
      return on_signal(thread, *owner);
    case stop_kind::system_call:
      return on_system_call(thread);
    case stop_kind::new_task:
      return on_new_task(thread);
    case stop_kind::vfork_done:
      BTS_TRY(thread.calls.note_vfork_done());
      if (options_.stop_at_fork) return thread.control.pause(stop_reason::vfork_done);
      return thread.control.proceed();
    case stop_kind::exec:
      life_.enter_new_program(thread);
      return thread.control.proceed();
    default:
      return entered_handler || *owner == stop_owner::stepped ? thread.control.finish_step()
                                                              : thread.control.proceed();
  }
}

handled stop_handler::on_signal(thread_state& thread, stop_owner owner) {
  run_control& control = thread.control;
  if (owner == stop_owner::stepped) control.note_instruction_ran();
  if (const auto address = BTS_TRY(control.fired_watchpoint())) {
    if (thread.space->watchpoints.watches(*address)) {
      stop fired = control.pause(stop_reason::watchpoint);
      fired.address = *address;
      return fired;
    }
    // It was removed while the thread ran.
    if (owner == stop_owner::program) owner = stop_owner::source;
  }
  if (owner == stop_owner::source) return control.proceed();
  if (owner != stop_owner::program) return control.finish_step();

  const signal_delivery::fate fate = BTS_TRY(thread.signals.sort());
  const int number = thread.task.signal_info().si_signo;
  if (fate == signal_delivery::fate::reported) return control.pause(stop_reason::signal, number);
  if (fate == signal_delivery::fate::swallowed) return control.proceed();
  BTS_TRY(control.deliver(number));
  return std::nullopt;
}

handled stop_handler::on_system_call(thread_state& thread) {
  if (!thread.calls.is_in_call()) {
    if (const std::optional<stop> caught = thread.catcher.enter()) return caught;
    BTS_TRY(thread.calls.enter());
    return thread.control.proceed();
  }
  const pid_t tid_before_exec = thread.calls.former_tid();
  thread.signals.manage_interrupted_call();
  thread.calls.leave(code_);
  thread.catcher.leave();
  if (tid_before_exec != 0 && options_.stop_at_exec) {
    stop executed = thread.control.pause(stop_reason::executed);
    executed.child = tid_before_exec;
    return executed;
  }
  if (thread.catcher.owes_return()) return thread.catcher.report_return();
  return will_restart(thread.task.regs()) ? thread.control.proceed() : thread.control.finish_step();
}

handled stop_handler::on_new_task(thread_state& thread) {
  BTS_TRY(thread.calls.catch_up());
  const auto tid = static_cast<pid_t>(thread.task.event_message());
  thread_state* child = life_.adopt_child(thread, tid);
  BTS_TRY(thread.calls.note_child(tid));
  if (child == nullptr) return thread.control.proceed();
  const std::uint64_t flags = thread.calls.clone_flags();
  if (!(flags & CLONE_THREAD ? options_.stop_at_clone : options_.stop_at_fork)) {
    BTS_TRY(child->control.resume(run_mode::freely, 0));
    return thread.control.proceed();
  }
  stop created = thread.control.pause(flags & CLONE_THREAD  ? stop_reason::cloned
                                      : flags & CLONE_VFORK ? stop_reason::vforked
                                                            : stop_reason::forked);
  created.child = tid;
  return created;
}

// A thread that is killed skips every stop on its way here. What those would have shown is made up
// for from its registers, which are still as it left them.
handled stop_handler::on_exiting(thread_state& thread) {
  if (thread.calls.has_executed_unseen()) life_.enter_new_program(thread);
  BTS_TRY(thread.calls.catch_up());
  thread.calls.leave_killed(code_);
  thread.ending.pc = thread.task.pc();
  thread.ending.ended_process = came_by_exit_group(thread.task.regs());
  thread.update_name();
  code_events::rescan_at_exit(*thread.space);
  thread.signals.note_death(static_cast<int>(thread.task.event_message()), true);
  if (!thread.is_left_out()) thread.evidence.save_final_stack(*thread.recording);
  thread.space->memory.remove_thread(thread.task);
  thread.enter(thread_phase::exiting);
  BTS_TRY(thread.task.resume(PTRACE_CONT));
  return std::nullopt;
}

stop stop_handler::on_gone(thread_state& thread, int wait_status) {
  thread.signals.note_death(wait_status, false);
  thread.ending.wait_status = wait_status;
  life_.end_thread(thread, thread.ending);
  return {.reason = stop_reason::exited,
          .thread = thread.info.id,
          .pid = thread.info.pid,
          .tid = thread.info.tid,
          .wait_status = wait_status};
}

}  // namespace bts
