// SPDX-License-Identifier: MIT
#include "sources/stepper.hpp"

#include <array>

namespace bts {

bool stepper::fetch_at(std::uint64_t address) {
  address_space& space = *thread_.space;
  std::array<std::uint8_t, max_instruction_length> buffer;
  const auto code = space.breakpoints.read(address, buffer);
  if (!decode(code, address, thread_.task.is_32_bit(), current_)) return false;
  if (const code_area* region = space.code.find_or_refresh(thread_.task.tid(), address)) {
    space.code.observe(*region, address, code.first(current_.length()));
  }
  return true;
}

const instruction* stepper::fetch() {
  valid_ = fetch_at(thread_.task.pc());
  if (valid_ && current_.delays_trap()) valid_ = fetch_at(current_.next());
  return valid_ ? &current_ : nullptr;
}

result<void> stepper::step() {
  tracee& task = thread_.task;
  const flow effect = valid_ ? current_.effect : flow::straight;
  if (effect == flow::system_call) {
    // Failing that, the session still gives the program's own calls the right answers.
    if (thread_.space->threads.size() == 1) (void)thread_.restore_ignored_signals();
    return task.resume(PTRACE_SYSCALL);
  }
  // From popf or iret on, the kernel takes the trap flag for the program's for as long as the
  // thread is stepped. Any other kind of resume ends that, even one that runs nothing.
  if (std::exchange(loaded_flags_, false)) {
    BTS_TRY(task.interrupt());
    return task.resume(PTRACE_SYSCALL);
  }
  // The program's own traps must meet its own mask.
  const bool traps_itself = effect == flow::trap || steps_itself(task.regs());
  BTS_TRY(thread_.shield.hide(task, traps_itself ? 0 : signal_bit(SIGTRAP)));
  before_ = task.regs();
  in_flight_ = true;
  ++steps_;
  return task.resume(PTRACE_SINGLESTEP);
}

result<stepper::outcome> stepper::stopped() {
  outcome done;
  loaded_flags_ = in_flight_ && valid_ && current_.loads_flags();
  if (!std::exchange(in_flight_, false)) return done;
  tracee& task = thread_.task;
  const siginfo_t& info = task.signal_info();
  const std::uint64_t pc = task.pc();
  const bool at_signal = task.last_stop() == stop_kind::signal;
  const bool trapped = at_signal && info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE;
  // A SIGTRAP that somebody sends at the same moment takes the place of ours.
  if (!trapped && (pc == program_counter(before_) || (valid_ && pc == current_.address))) {
    if (loaded_flags_) copy_flags(task.edit_regs(), before_);
    return done;
  }

  done.made = explain(pc);
  done.may_have_stored = valid_ && current_.has_memory_operand();
  if (steps_itself(before_)) return done;
  if (valid_ && current_.pushes_flags()) BTS_TRY(hide_trap_flag());
  if (trapped) {
    const bool unfinished = valid_ && current_.repeats() && pc == current_.address;
    done.owner = unfinished ? stop_owner::repeated : stop_owner::stepped;
  }
  return done;
}

// How the thread came to be at `pc`: nothing if in a straight line.
std::optional<record> stepper::explain(std::uint64_t pc) const {
  const gap lost{gap_reason::untraceable};
  if (!valid_) {
    // It may be newer than the decoder, and new instructions have not been branches.
    const bool went_on = pc - program_counter(before_) <= max_instruction_length;
    return went_on ? std::nullopt : std::optional<record>(lost);
  }
  if (current_.effect == flow::branch && is_taken(current_, before_)) {
    if (current_.has_fixed_target() && pc != current_.target) return lost;
    return branch{current_.address, pc, current_.kind};
  }
  if (pc == current_.next() || (current_.repeats() && pc == current_.address)) return std::nullopt;
  return lost;
}

result<void> stepper::hide_trap_flag() const {
  const process_memory& memory = thread_.space->memory;
  const std::uint64_t address = stack_pointer(thread_.task.regs()) + 1;
  const auto pushed = memory.read_value<std::uint8_t>(address);
  if (!pushed) return {};
  return memory.write_value(address, static_cast<std::uint8_t>(*pushed & ~(trap_flag >> 8)));
}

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
  thread_.halt_others(halting::unless_stuck);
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
