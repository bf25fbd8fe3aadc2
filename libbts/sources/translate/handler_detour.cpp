// SPDX-License-Identifier: MIT
#include "sources/translate/handler_detour.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "sources/translate/layout.hpp"
#include "x86/stack_frames.hpp"

namespace bts::translate {
namespace {

struct kernel_action {
  std::uint64_t handler;
  std::uint64_t flags;
  std::uint64_t restorer;
  signal_set mask;
};

// Puts another handler into a signal's action, and returns the one that it had. Returns 0, and
// changes nothing, if the action has none or would lose it at the next signal.
result<std::uint64_t> swap_handler(traced_thread& thread, int signal, std::uint64_t handler) {
  const process_memory& memory = thread.space->memory;
  const auto calls = BTS_TRY(thread.inject());
  const std::uint64_t place =
      BTS_TRY(calls->lend_stack(std::array<std::uint8_t, sizeof(kernel_action)>{}));
  const auto number = static_cast<std::uint64_t>(signal);
  BTS_TRY(calls->call("rt_sigaction", SYS_rt_sigaction, {number, 0, place, sizeof(signal_set)}));
  const kernel_action old = memory.read_value<kernel_action>(place).value_or(kernel_action{});
  if (old.handler <= reinterpret_cast<std::uint64_t>(SIG_IGN) || (old.flags & SA_RESETHAND))
    return 0;
  BTS_TRY(memory.write_value(place, handler));
  BTS_TRY(calls->call("rt_sigaction", SYS_rt_sigaction, {number, place, 0, sizeof(signal_set)}));
  return old.handler;
}

}  // namespace

std::uint64_t handler_detour::handler_of(int signal) const {
  return diverted_ & signal_bit(signal) ? handlers_[signal] : 0;
}

// The kernel passes the signal's number in rdi.
void handler_detour::skip(tracee& thread) const {
  const std::uint64_t signal = thread.regs().rdi;
  if (thread.pc() == routine_ && signal <= signal_count) thread.set_pc(handlers_[signal]);
}

// A signal that would dump core has evidence taken of it at its handler, which takes the stop.
bool handler_detour::is_due_after(int signal) {
  if (dumps_core_by_default(signal) || handler_of(signal) != 0) return false;
  if (++deliveries_[signal] < deliveries_wanted_) return false;
  deliveries_[signal] = 0;
  return true;
}

// A thread that is halted takes notice of the detour when it next enters the cache.
void handler_detour::begin(traced_thread& thread, int signal) {
  const auto is_stranger = [&](const traced_thread* other) {
    return other->process != thread.process || !other->policy.allows_any(SYS_rt_sigaction) ||
           other->policy.dispatches();
  };
  if (calls_under_way_ > 0 || shares_handlers_ || handler_of(signal) != 0 ||
      std::ranges::any_of(thread.space->threads, is_stranger)) {
    return;
  }
  thread.halt_others(halting::unless_stuck);
  const auto handler = swap_handler(thread, signal, routine_);
  if (!handler || *handler == 0) {
    deliveries_wanted_ = std::max(deliveries_wanted_, 2 * deliveries_wanted_);
    return;
  }
  handlers_[signal] = *handler;
  diverted_ |= signal_bit(signal);
}

// Another thread may be on its way to the routine, and must get there before that means nothing.
void handler_detour::end(traced_thread& thread) {
  if (!is_active()) return;
  thread.halt_others(halting::unless_stuck);
  // The thread may have jumped to 32-bit code, from which it could not make our calls.
  const std::uint64_t own_segment =
      std::exchange(thread.task.edit_regs().cs, static_cast<std::uint16_t>(context_selectors_64));
  for (int signal = 1; signal <= signal_count; ++signal) {
    if (handler_of(signal) == 0) continue;
    const auto swapped = swap_handler(thread, signal, handlers_[signal]);
    if (swapped) {
      diverted_ &= ~signal_bit(signal);
    } else if (!thread.task.was_killed()) {
      thread.tell(notice::level::failure, "can't give process " + std::to_string(thread.info.pid) +
                                              " its handler for signal " + std::to_string(signal) +
                                              " back: " + swapped.error().message);
    }
  }
  thread.task.edit_regs().cs = own_segment;
  deliveries_wanted_ = std::max(deliveries_wanted_, 2 * deliveries_wanted_);
}

// A seccomp filter or syscall user dispatch could keep us from ending the detour later.
bool handler_detour::make_way_for(traced_thread& thread, const system_call& call) {
  const std::uint64_t flags = clone_flags(call, thread.space->memory);
  const bool makes_stranger =
      creates_task(call) && (flags & (CLONE_THREAD | CLONE_UNTRACED)) != CLONE_THREAD;
  shares_handlers_ |= makes_stranger && (flags & CLONE_SIGHAND);
  syscall_policy future = thread.policy;
  const bool confines = future.note(call, thread.space->memory) || future.dispatches();
  const bool is_foreign = call.is_32_bit || call.number >= long{syscall_tables::known_calls};
  if (!makes_stranger && !confines && !is_foreign && call.number != SYS_rt_sigaction) return false;
  end(thread);
  ++calls_under_way_;
  return true;
}

void detour_client::note_delivery(handler_detour& detour, int signal) {
  if (detour.is_due_after(signal)) due_signal_ = signal;
}

void detour_client::begin_if_due(handler_detour& detour, traced_thread& thread) {
  if (due_signal_ != 0) detour.begin(thread, std::exchange(due_signal_, 0));
}

void detour_client::before_stepping(handler_detour& detour, traced_thread& thread,
                                    const instruction& next) {
  if (next.effect != flow::system_call) return;
  system_call call = call_about_to_run(thread.task.regs());
  call.is_32_bit = next.zydis.mnemonic != ZYDIS_MNEMONIC_SYSCALL || thread.task.is_32_bit();
  if (detour.make_way_for(thread, call)) held_up_ = &detour;
}

void detour_client::call_is_over() {
  if (held_up_ != nullptr) std::exchange(held_up_, nullptr)->call_is_over();
}

}  // namespace bts::translate
