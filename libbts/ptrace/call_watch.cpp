// SPDX-License-Identifier: MIT
#include "ptrace/call_watch.hpp"

namespace bts::emulation {

void call_watch::enter() {
  const address_space& space = *thread_.space;
  if (current_) thread_.policy = current_->policy_before;
  const system_call call = read_call_entry(thread_.task, space.memory);
  current_ = {call, thread_.policy, asks_to_ignore(call, space.memory)};
  if (thread_.policy.note(call, space.memory) && filters_all_threads(call)) {
    for (traced_thread* other : space.threads) other->policy.take_filters_of(thread_.policy);
  }
}

bool call_watch::may_execute() const {
  return current_ && replaces_program(current_->call);
}

void call_watch::leave(recorder& recording) {
  const auto made = std::exchange(current_, std::nullopt);
  if (!made) return;
  const system_call& call = made->call;
  const long value = syscall_result(thread_.task.regs(), call.is_32_bit);
  if (is_failure(value)) {
    if (call.number == SYS_prctl || call.number == SYS_seccomp)
      thread_.policy = made->policy_before;
  } else if (call.number == SYS_rt_sigaction) {
    thread_.follow_sigaction(call, made->ignores_signal);
  }
  follow_code(call, value);
  recording.call_returned(call);
}

void call_watch::leave_unfollowed(recorder& recording) {
  if (!unfollowed_) return;
  const auto [call, value] = *std::exchange(unfollowed_, std::nullopt);
  follow_code(call, value);
  recording.call_returned(call);
}

// Changed bytes are found as they are about to run, but not that memory is no longer executable.
void call_watch::follow_code(const system_call& call, long returned) const {
  code_tracker& code = thread_.space->code;
  const auto touched = ranges_touched(call);
  if (!code.overlaps(touched[0]) && !code.overlaps(touched[1]) && !may_add_code(call)) return;
  if (is_failure(returned) || !changes_one_range(call)) return code.refresh(thread_.task.tid());
  const address_range made = range_made(call, returned);
  code.refresh_only(thread_.task.tid(), made.empty() ? touched[0] : made, made,
                    code_tracker::origin::other_memory);
}

}  // namespace bts::emulation
