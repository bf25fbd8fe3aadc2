// SPDX-License-Identifier: MIT
#include "session/syscall_catcher.hpp"

#include <utility>

#include "session/thread_state.hpp"

namespace bts {

bool syscall_catcher::is_wanted(int number) const {
  const auto& catches = thread_.process->catches_call;
  return catches && number >= 0 && catches(number);
}

stop syscall_catcher::pause(stop_reason reason, int number) {
  stop caught = thread_.control.pause(reason);
  caught.address = static_cast<std::uint64_t>(number);
  return caught;
}

// Every stop of a sleeping thread makes it enter its call again. That is the same call to the
// program, unless a handler has run meanwhile.
std::optional<stop> syscall_catcher::enter() {
  if (current_ && current_->pc == thread_.task.pc() && current_->position == thread_.position())
    return std::nullopt;
  current_.reset();
  const auto number = static_cast<int>(own_call_number(thread_.task.regs()));
  if (!is_wanted(number)) return std::nullopt;
  current_ = {number, thread_.task.pc(), thread_.position()};
  is_at_entry_ = true;
  return pause(stop_reason::system_call_entered, number);
}

// A debugger that moves the thread elsewhere sets the number to -1, and the kernel skips the call.
void syscall_catcher::leave_entry() {
  is_at_entry_ = false;
  if (current_) current_->number = static_cast<int>(own_call_number(thread_.task.regs()));
}

void syscall_catcher::leave() {
  if (will_restart(thread_.task.regs())) return;
  const std::optional<begun_call> ended = std::exchange(current_, std::nullopt);
  if (ended && is_wanted(ended->number)) owed_return_ = ended->number;
}

stop syscall_catcher::report_return() {
  return pause(stop_reason::system_call_returned,
               std::exchange(owed_return_, std::nullopt).value_or(0));
}

}  // namespace bts
