// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <optional>
#include <utility>

#include <bts/trace.hpp>

#include "process/seccomp.hpp"
#include "process/syscall_effects.hpp"

namespace bts {

class code_events;
class thread_state;

// The position of each thread of an address space at some moment.
using thread_positions = std::map<thread_id, sequence_number>;

// Follows one thread through a system call that it makes under PTRACE_SYSCALL, from the stop on
// the way in to the stop on the way out, and does what the call means for tracing.
class syscall_follower {
 public:
  explicit syscall_follower(thread_state& thread) : thread_(thread) {}

  // If so, the thread's next system call stop is the one on the way out.
  [[nodiscard]] bool is_in_call() const { return current_.has_value(); }
  result<void> enter();
  // A thread that is left out has no stop on the way in. If it is at a later stop of a call that
  // creates a thread or process, this makes up for that.
  result<void> catch_up();
  void leave(code_events& code);
  // See traced_thread::note_unfollowed_call(). The second does what it means, at the same stop.
  void note_unfollowed(const system_call& call, long returned) { unfollowed_ = {call, returned}; }
  void leave_unfollowed(code_events& code);
  // At the exit stop. A thread that is killed in a call skips the stop on the way out, although
  // the call may have done its work.
  void leave_killed(code_events& code);

  // Whether the call is an exec that has not been reported to succeed.
  [[nodiscard]] bool may_execute() const;
  // The same, but the registers show that it has.
  [[nodiscard]] bool has_executed_unseen() const;
  void note_executed();
  // Between an exec and its return: the id that the thread had before. Otherwise 0.
  [[nodiscard]] pid_t former_tid() const;

  // Whether the call may have created a thread or process that has not been reported yet.
  [[nodiscard]] bool awaits_child() const { return current_ && current_->awaits_child; }
  [[nodiscard]] std::uint64_t clone_flags() const { return current_ ? current_->clone_flags : 0; }
  result<void> note_child(pid_t tid);
  // The child that the thread sleeps for in vfork, or 0. No interrupt wakes it from that sleep.
  [[nodiscard]] pid_t vfork_child() const { return current_ ? current_->vfork_child : 0; }
  result<void> note_vfork_done();

 private:
  // What has to be noted on the way in, since the call may change it.
  struct syscall_in_progress {
    system_call call;
    pid_t tid = 0;
    bool has_executed = false;
    syscall_policy policy_before;
    std::uint64_t clone_flags = 0;
    bool awaits_child = false;
    pid_t vfork_child = 0;
    bool ignores_signal = false;  // It is a sigaction that asks for that.
    // If it may change code: the other threads run on meanwhile.
    std::optional<thread_positions> positions;
  };

  thread_state& thread_;
  std::optional<syscall_in_progress> current_;
  std::optional<std::pair<system_call, long>> unfollowed_;
};

}  // namespace bts
