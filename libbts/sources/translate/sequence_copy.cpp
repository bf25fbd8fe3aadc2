// SPDX-License-Identifier: MIT
#include "sources/translate/sequence_copy.hpp"

#include <linux/rseq.h>

#include <utility>

namespace bts::translate {
namespace {

// For `mov qword [memory], register` and `mov qword [memory], number`.
std::optional<std::uint64_t> value_stored_by(const instruction& store, const registers& regs) {
  const ZydisDecodedInstruction& zydis = store.zydis;
  if (zydis.mnemonic != ZYDIS_MNEMONIC_MOV || zydis.operand_width != 64 ||
      !store.has_memory_operand() || (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS)) {
    return std::nullopt;
  }
  if (zydis.opcode == 0xc7) return zydis.raw.imm[0].value.u;
  if (zydis.opcode != 0x89) return std::nullopt;
  const std::uint64_t by_number[] = {regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp,
                                     regs.rsi, regs.rdi, regs.r8,  regs.r9,  regs.r10, regs.r11,
                                     regs.r12, regs.r13, regs.r14, regs.r15};
  return by_number[zydis.raw.rex.R << 3 | zydis.raw.modrm.reg];
}

}  // namespace

offset sequence_copy::point_for(offset at, const control_block& control) const {
  const auto noted = static_cast<offset>(control.sequence_progress);
  return at == abort_trap && is_interrupted_at(noted) ? noted : at;
}

// A branch that was under way may have left the sequence.
void sequence_copy::abort(traced_thread& thread) const {
  const std::uint64_t pc = thread.task.pc();
  if (!original.section.contains(pc)) return;
  thread.add_event(rseq_aborted{pc, original.abort_handler});
  thread.task.set_pc(original.abort_handler);
}

// A malformed one is left for the kernel to punish.
std::optional<announced_sequence> find_announced_sequence(const traced_thread& thread,
                                                          const instruction& store,
                                                          std::uint32_t signature) {
  const process_memory& memory = thread.space->memory;
  const auto address = value_stored_by(store, thread.task.regs());
  const auto stated = address ? memory.read_value<rseq_cs>(*address) : std::nullopt;
  if (!stated) return std::nullopt;
  const address_range section{stated->start_ip, stated->start_ip + stated->post_commit_offset};
  if (stated->version != 0 || stated->flags != 0 || !section.contains(store.next()) ||
      section.end > end_of_user_space || section.contains(stated->abort_ip) ||
      memory.read_value<std::uint32_t>(stated->abort_ip - sizeof signature) != signature) {
    return std::nullopt;
  }
  return announced_sequence{store.address, *address, section, stated->abort_ip, signature};
}

void withdraw_announcement(const traced_thread& thread, control_block& control,
                           std::uint64_t announcement, address_range arena) {
  if (std::exchange(control.sequence_progress, 0) == 0) return;
  const process_memory& memory = thread.space->memory;
  if (arena.contains(memory.read_value<std::uint64_t>(announcement).value_or(0)))
    (void)memory.write_value(announcement, std::uint64_t{0});
}

}  // namespace bts::translate
