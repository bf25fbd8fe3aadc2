// SPDX-License-Identifier: MIT
#include "sources/stepper.hpp"

#include <array>

namespace bts {
namespace {

// The processor raises no trap between a load of SS and the next instruction.
bool delays_trap(const instruction& decoded) {
  const auto& zydis = decoded.zydis;
  return zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
         ((zydis.opcode == 0x8e && zydis.raw.modrm.reg == 2) || zydis.opcode == 0x17);
}

bool pushes_flags(const instruction& decoded) {
  return decoded.zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded.zydis.opcode == 0x9c;
}

bool loads_flags(const instruction& decoded) {
  return decoded.zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
         (decoded.zydis.opcode == 0x9d || decoded.zydis.opcode == 0xcf);
}

bool has_memory_operand(const instruction& decoded) {
  return (decoded.zydis.attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded.zydis.raw.modrm.mod != 3;
}

}  // namespace

bool stepper::fetch_at(std::uint64_t address) {
  address_space& space = *thread_.space;
  std::array<std::uint8_t, max_instruction_length> buffer;
  const auto code = space.breakpoints.read(address, buffer);
  if (!decode(code, address, thread_.task.is_32_bit(), current_)) return false;
  if (const code_region* region = space.code.find_or_refresh(thread_.task.tid(), address)) {
    space.code.observe(*region, address, code.first(current_.zydis.length));
  }
  return true;
}

const instruction* stepper::fetch() {
  valid_ = fetch_at(thread_.task.regs().rip);
  if (valid_ && delays_trap(current_)) valid_ = fetch_at(current_.next());
  return valid_ ? &current_ : nullptr;
}

result<void> stepper::step() {
  tracee& task = thread_.task;
  const flow effect = valid_ ? current_.effect : flow::straight;
  if (effect == flow::system_call) {
    if (thread_.space->threads.size() == 1) {
      // Failing that, the session still gives the program's own calls the right answers.
      const auto restored = thread_.restore_ignored_signals();
      if (!restored && was_killed(restored.error())) return restored;
    }
    return task.resume(PTRACE_SYSCALL);
  }
  // From popf or iret on, the kernel takes the trap flag for the program's for as long as the
  // thread is stepped. Any other kind of resume ends that, even one that runs nothing.
  if (std::exchange(loaded_flags_, false)) {
    BTS_TRY(task.interrupt());
    return task.resume(PTRACE_SYSCALL);
  }
  // The program's own traps must meet its own mask.
  const bool traps_itself = effect == flow::trap || (task.regs().eflags & trap_flag);
  BTS_TRY(thread_.shield.hide(task, traps_itself ? 0 : signal_bit(SIGTRAP)));
  before_ = task.regs();
  in_flight_ = true;
  ++steps_;
  return task.resume(PTRACE_SINGLESTEP);
}

result<stepper::outcome> stepper::stopped() {
  outcome done;
  loaded_flags_ = in_flight_ && valid_ && loads_flags(current_);
  if (!std::exchange(in_flight_, false)) return done;
  tracee& task = thread_.task;
  const siginfo_t& info = task.signal_info();
  const std::uint64_t pc = task.regs().rip;
  const bool at_signal = task.last_stop() == stop_kind::signal;
  const bool trapped = at_signal && info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE;
  // A SIGTRAP that somebody sends at the same moment takes the place of ours.
  if (!trapped && (pc == before_.rip || (valid_ && pc == current_.address))) {
    if (loaded_flags_) task.edit_regs().eflags = before_.eflags;
    return done;
  }

  done.made = explain(pc);
  done.may_have_stored = valid_ && has_memory_operand(current_);
  if (before_.eflags & trap_flag) return done;
  if (valid_ && pushes_flags(current_)) BTS_TRY(hide_trap_flag());
  if (trapped) {
    const bool unfinished = valid_ && current_.repeats() && pc == current_.address;
    done.owner = unfinished ? verdict::repeated : verdict::stepped;
  }
  return done;
}

// How the thread came to be at `pc`: nothing if in a straight line.
std::optional<record> stepper::explain(std::uint64_t pc) const {
  const gap lost{gap_reason::untraceable};
  if (!valid_) {
    // It may be newer than the decoder, and new instructions have not been branches.
    const bool went_on = pc - before_.rip <= max_instruction_length;
    return went_on ? std::nullopt : std::optional<record>(lost);
  }
  if (current_.effect == flow::branch && is_taken(current_, before_)) {
    if (current_.zydis.raw.imm[0].is_relative && pc != current_.target) return lost;
    return branch{current_.address, pc, current_.kind};
  }
  if (pc == current_.next() || (current_.repeats() && pc == current_.address)) return std::nullopt;
  return lost;
}

result<void> stepper::hide_trap_flag() const {
  const process_memory& memory = thread_.space->memory;
  const std::uint64_t address = thread_.task.regs().rsp + 1;
  const auto pushed = memory.read_value<std::uint8_t>(address);
  if (!pushed) return {};
  return memory.write_value(address, static_cast<std::uint8_t>(*pushed & ~(trap_flag >> 8)));
}

}  // namespace bts
