// SPDX-License-Identifier: MIT
#include "session/wait_saver.hpp"

#include <linux/futex.h>

#include <cerrno>
#include <memory>
#include <span>
#include <string_view>

#include <bts/system_calls.hpp>

#include "x86/system_call.hpp"

namespace bts {
namespace {

constexpr std::uint32_t highest_thread_id = 1 << 22;  // Linux's PID_MAX_LIMIT.

void keep_call(const traced_thread& thread, blocking_call call, saved_stack& stack) {
  // A futex wait with a timeout goes on as restart_syscall after a stop, with the same arguments.
  const std::string_view name = system_call_name(call.number, stack.is_32_bit);
  if (name.starts_with("futex") || name == "restart_syscall") {
    auto& words = call.futex_words;
    (void)thread.space->memory.read(call.arguments[0],
                                    {reinterpret_cast<std::uint8_t*>(words.data()), sizeof words});
    for (std::uint32_t& word : std::span(words).subspan(1))
      if (word > highest_thread_id) word = 0;
  }
  stack.call = std::make_shared<const blocking_call>(call);
}

}  // namespace

void save_wait(const traced_thread& thread, saved_stack& stack) {
  const auto number = static_cast<int>(own_call_number(stack.regs));
  const bool is_in_call = came_by_system_call(stack.regs);
  // Most stacks are saved as a thread exits, which should stay cheap.
  if (is_in_call && system_call_name(number, stack.is_32_bit).starts_with("exit")) return;
  stack.inner_tid = innermost_id(thread.task.tid());
  const blocking_call call{number, call_entered(stack.regs, stack.is_32_bit).arguments};
  const long result = syscall_result(stack.regs, stack.is_32_bit);
  // A thread that was stopped on its way in has ENOSYS there for as long as it sleeps.
  const bool is_unfinished = asks_for_restart(result) || result == -EINTR || result == -ENOSYS;
  // As a process dies, the end of one thread may wake another that joins it, or that waits for a
  // robust mutex of its.
  const auto has_owner_died = [&] {
    return thread.space->memory.read_value<std::uint32_t>(call.arguments[0]).value_or(0) &
           FUTEX_OWNER_DIED;
  };
  const bool may_be_woken_by_death =
      stack.occasion == stack_occasion::exit && result == 0 &&
      system_call_name(number, stack.is_32_bit) == "futex" &&
      ((call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET || has_owner_died());
  if (is_in_call && (is_unfinished || may_be_woken_by_death)) keep_call(thread, call, stack);
}

void save_wait(const traced_thread& thread, const blocked_state& blocked, saved_stack& stack) {
  stack.inner_tid = innermost_id(thread.task.tid());
  keep_call(thread, {blocked.number, blocked.arguments}, stack);
}

}  // namespace bts
