// SPDX-License-Identifier: MIT
#include "sources/in_place_runner.hpp"

namespace bts {

result<void> in_place_runner::run(run_mode mode) {
  const address_space& space = *thread_.space;
  if (mode == run_mode::freely) {
    const bool may_trap = !space.breakpoints.empty() || !space.watchpoints.empty();
    BTS_TRY(thread_.shield.hide(thread_.task, may_trap ? signal_bit(SIGTRAP) : 0));
    return thread_.task.resume(PTRACE_SYSCALL);
  }
  stepper_.fetch();
  const std::uint64_t pc = thread_.task.pc();
  return space.breakpoints.contains(pc) ? step_past_breakpoint(pc) : stepper_.step();
}

// No other thread may run while the int3 is out, or it could pass unseen.
result<void> in_place_runner::step_past_breakpoint(std::uint64_t address) {
  const breakpoint_table& breakpoints = thread_.space->breakpoints;
  thread_.halt_others();
  BTS_TRY(breakpoints.set_armed(address, false));
  auto started = stepper_.step();
  if (started) (void)thread_.task.peek();
  if (const auto armed = breakpoints.set_armed(address, true); !armed) {
    thread_.tell(notice::level::warning, "a breakpoint is lost: " + armed.error().text());
  }
  return started;
}

result<stop_owner> in_place_runner::stopped() {
  const stepper::outcome step = BTS_TRY(stepper_.stopped());
  if (step.owner != stop_owner::program || !hit_our_int3()) return step.owner;
  thread_.task.set_pc(thread_.task.pc() - sizeof breakpoint_opcode);
  return stop_owner::source;
}

// The breakpoint may have been removed since, so ask whether the program has a trap there itself.
bool in_place_runner::hit_our_int3() const {
  const tracee& task = thread_.task;
  if (task.last_stop() != stop_kind::signal || task.signal_info().si_signo != SIGTRAP ||
      task.signal_info().si_code != SI_KERNEL) {
    return false;
  }
  const breakpoint_table& breakpoints = thread_.space->breakpoints;
  const std::uint64_t address = task.pc() - 1;
  std::uint8_t last = 0;
  std::uint8_t before_last = 0;
  if (breakpoints.read(address, {&last, 1}).empty()) return false;
  (void)breakpoints.read(address - 1, {&before_last, 1});
  return !ends_in_breakpoint(before_last, last);
}

}  // namespace bts
