// SPDX-License-Identifier: MIT
#include "session/crash.hpp"

#include "x86/instruction.hpp"

namespace bts {
namespace {

constexpr std::size_t saved_stack_bytes = 512;

bytes copy_of(const address_space& space, std::uint64_t address, std::size_t size) {
  bytes copy(size);
  copy.resize(space.breakpoints.read(address, copy).size());
  return copy;
}

std::optional<std::uint64_t> indirect_target(const traced_thread& thread,
                                             const instruction& branch) {
  const registers& regs = thread.task.regs();
  std::uint64_t address = regs.rsp;
  if (branch.kind != branch_kind::ret) {
    const operand_list operands = decode_operands(branch);
    const ZydisDecodedOperand& operand = operands.items[0];
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) return register_value(operand.reg.value, regs);
    address = operand_address(branch, operand, regs);
  }
  const process_memory& memory = thread.space->memory;
  if (thread.task.is_32_bit()) return memory.read_value<std::uint32_t>(address);
  return memory.read_value<std::uint64_t>(address);
}

}  // namespace

bool needs_registers(const siginfo_t& signal, const registers& regs) {
  constexpr std::uint64_t stack_reach = 1 << 20;
  const auto address = reinterpret_cast<std::uint64_t>(signal.si_addr);
  return (signal.si_signo == SIGSEGV || signal.si_signo == SIGBUS) && is_fault(signal) &&
         (signal.si_code == SI_KERNEL || address - regs.rsp + stack_reach < 2 * stack_reach);
}

std::shared_ptr<const crash_state> capture_crash(const traced_thread& thread) {
  crash_state crash;
  crash.regs = thread.task.regs();
  crash.code = copy_of(*thread.space, thread.task.pc(), max_instruction_length);
  crash.stack = copy_of(*thread.space, crash.regs.rsp, saved_stack_bytes);
  instruction last;
  if (decode(crash.code, thread.task.pc(), thread.task.is_32_bit(), last) &&
      last.effect == flow::branch && !last.zydis.raw.imm[0].is_relative && !last.is_far()) {
    crash.branch_target = indirect_target(thread, last);
  }
  return std::make_shared<const crash_state>(std::move(crash));
}

}  // namespace bts
