// SPDX-License-Identifier: MIT
#include "session/syscall_follower.hpp"

#include <sched.h>

#include "session/code_events.hpp"
#include "session/thread_state.hpp"

namespace bts {
namespace {

bool wanted_our_tracee(const system_call& call) {
  if (call.number != SYS_ptrace) return false;
  const std::uint64_t request = call.arguments[0];
  if (request != PTRACE_ATTACH && request != PTRACE_SEIZE) return request == PTRACE_TRACEME;
  const proc_status target(static_cast<pid_t>(call.arguments[1]));
  return static_cast<pid_t>(target.number("TracerPid")) == gettid();
}

}  // namespace

result<void> syscall_follower::enter() {
  address_space& space = *thread_.space;
  const system_call call = read_call_entry(thread_.task, space.memory);
  current_ = {.call = call,
              .tid = thread_.info.tid,
              .policy_before = thread_.policy,
              .clone_flags = bts::clone_flags(call, space.memory),
              .awaits_child = creates_task(call),
              .ignores_signal = asks_to_ignore(call, space.memory)};
  thread_.control.forget_breakpoint_at(call.instruction_address());
  BTS_TRY(thread_.shield.reveal(thread_.task));
  thread_.shield.release(thread_.info.pid, thread_.info.tid);

  if (thread_.policy.note(call, space.memory) && filters_all_threads(call)) {
    for (traced_thread* other : space.threads) other->policy.take_filters_of(thread_.policy);
  }
  if (current_->clone_flags & CLONE_UNTRACED) {
    thread_.tell(notice::level::warning,
                 "thread " + std::to_string(thread_.info.tid) +
                     " starts a child that refuses to be traced; if that is LeakSanitizer, which "
                     "can't work under a tracer, set ASAN_OPTIONS=detect_leaks=0");
  }

  const auto touched = ranges_touched(call);
  const bool touches_code = space.code.overlaps(touched[0]) || space.code.overlaps(touched[1]);
  if (touches_code || replaces_program(call)) {
    code_events::rescan(space, changes_one_range(call) ? touched[0] : all_addresses);
  }
  if (touches_code || may_add_code(call)) current_->positions = code_events::positions_in(space);
  return {};
}

result<void> syscall_follower::catch_up() {
  const bool is_creating = thread_.is_left_out() && !current_ &&
                           came_by_system_call(thread_.task.regs()) &&
                           creates_task(read_call_entry(thread_.task, thread_.space->memory));
  return is_creating ? enter() : result<void>();
}

void syscall_follower::leave(code_events& code) {
  const syscall_in_progress made = *std::exchange(current_, std::nullopt);
  const system_call& call = made.call;
  const long value = syscall_result(thread_.task.regs(), call.is_32_bit);
  if (call.number == SYS_rt_sigreturn) {
    thread_.add_event(signal_returned{call.address, thread_.task.pc()});
    thread_.signals.note_handler_returned();
  } else if (is_failure(value)) {
    if (call.number == SYS_prctl || call.number == SYS_seccomp) thread_.policy = made.policy_before;
    if (value == -EPERM && wanted_our_tracee(call)) thread_.explain_ptrace_failure();
  } else if (call.number == SYS_rt_sigaction) {
    thread_.follow_sigaction(call, made.ignores_signal);
  } else if (may_open_for_writing(call)) {
    thread_.space->code.note_descriptor(thread_.task.tid(), static_cast<int>(value));
  }
  if (made.positions) code.follow_call(thread_, call, value, *made.positions);
  if (!thread_.is_recorded()) return;
  thread_.recording->call_returned(call);
  thread_.note_if_noteworthy(call, value, thread_.position());
}

// A source that makes such calls sees all code before it runs, so no other thread can have run the
// new code unnoticed, and the positions from after the call will do.
void syscall_follower::leave_unfollowed(code_events& code) {
  if (!unfollowed_) return;
  const auto [call, value] = *std::exchange(unfollowed_, std::nullopt);
  if (may_add_code(call))
    code.follow_call(thread_, call, value, code_events::positions_in(*thread_.space));
  if (thread_.is_recorded()) thread_.recording->call_returned(call);
}

// Only a call that has moved the program counter, or changed code for others, still matters.
void syscall_follower::leave_killed(code_events& code) {
  if (!current_) return;
  const system_call& call = current_->call;
  const bool has_returned_from_handler =
      call.number == SYS_rt_sigreturn && !came_by_system_call(thread_.task.regs());
  if (has_returned_from_handler || current_->positions) leave(code);
}

bool syscall_follower::may_execute() const {
  return current_ && replaces_program(current_->call) && !current_->has_executed;
}

bool syscall_follower::has_executed_unseen() const {
  return may_execute() && thread_.task.pc() != current_->call.address;
}

// Even an exec that had no stop on the way in, such as one of the x32 ABI, has one on the way out.
void syscall_follower::note_executed() {
  if (!current_) current_ = {.call = {SYS_execve}, .tid = thread_.info.tid};
  current_->has_executed = true;
}

pid_t syscall_follower::former_tid() const {
  return current_ && current_->has_executed ? current_->tid : 0;
}

// While it sleeps in vfork, a thread has nothing of ours in it and can't be detached. It is made
// to survive the tracer for that time, so that the tracer need not wait for it in order to leave.
result<void> syscall_follower::note_child(pid_t tid) {
  if (!current_) return {};
  current_->awaits_child = false;
  if (!(current_->clone_flags & CLONE_VFORK)) return {};
  current_->vfork_child = tid;
  return thread_.task.set_options(false);
}

result<void> syscall_follower::note_vfork_done() {
  if (current_) current_->vfork_child = 0;
  return thread_.task.set_options(!thread_.space->runs_in_place);
}

}  // namespace bts
