// SPDX-License-Identifier: MIT
#include "sources/translate/sequence_emitter.hpp"

#include <linux/rseq.h>

#include <cstring>

namespace bts::translate {

bool sequence_emitter::is_possible() const {
  const announced_sequence& original = copy_.original;
  const auto& instructions = plan_.instructions();
  const auto is_known = [&](std::uint64_t pc) {
    return plan_.find(pc) != nullptr || !original.section.contains(pc);
  };
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const planned_instruction& planned = *instructions[i];
    const instruction& decoded = planned.decoded;
    if (planned.how != planned_instruction::treatment::translate) return false;
    const bool is_jump =
        decoded.kind == branch_kind::jump || decoded.kind == branch_kind::conditional;
    if (is_jump ? !is_known(decoded.target)
                : decoded.effect != flow::straight ||
                      (try_out(planned).displaced_registers & rcx_spilled)) {
      return false;
    }
    const std::uint64_t following =
        i + 1 < instructions.size() ? instructions[i + 1]->decoded.address : original.section.end;
    if (planned.goes_on() && decoded.next() != following) return false;
  }
  return instructions.size() > 1;
}

// What it writes is past the end of the code, and is written over.
sequence_emitter::detail sequence_emitter::try_out(const planned_instruction& planned) const {
  std::vector<point> points;
  assembler trial(memory_, out_.here(), points);
  trial.mark(stage::before, planned.decoded.address);
  relocator(trial).emit(planned);
  detail found;
  for (const point& made : points) found.displaced_registers |= made.registers;
  if (points.back().pc == planned.decoded.next())
    found.bytes_after = trial.here() - points.back().start;
  return found;
}

//             nop [rax + signature]
//     abort:  hlt
//             (the check and the announcement)
//     start:  (the instructions)
// committed:  jmp rest
sequence_copy sequence_emitter::emit(offset descriptor) {
  const auto& instructions = plan_.instructions();
  planned_instruction& store = *instructions.front();
  general_.plan_ = &plan_;
  out_.mark(stage::before, store.decoded.next());
  out_.emit({0x0f, 0x1f, 0x80});
  out_.number(copy_.original.signature);
  copy_.abort_trap = out_.here();
  out_.trap(stage::before, store.decoded.next());

  general_.emit_entries(store);
  emit_check(store);
  emit_announcement(store, descriptor);
  for (std::size_t i = 1; i < instructions.size(); ++i) {
    if (instructions[i]->jumped_to) emit_entry(*instructions[i], instructions[i - 1]->goes_on());
    emit_instruction(*instructions[i]);
  }
  if (instructions.back()->goes_on()) {
    general_.inflow_ = region_emitter::inflow::straight;
    general_.inflow_pc_ = copy_.original.section.end;
    general_.flow_out();
  }
  general_.emit_tail();

  rseq_cs stated{};
  stated.start_ip = memory_.address(copy_.start);
  stated.post_commit_offset = copy_.committed - copy_.start;
  stated.abort_ip = memory_.address(copy_.abort_trap);
  std::memcpy(memory_.data(descriptor), &stated, sizeof stated);
  return copy_;
}

// Traps unless the store still puts this descriptor into the thread's rseq_cs field. The two
// differences are added up, since a test that keeps the flags is dear. Leaves the field's address
// in r10, and clobbers r11.
//     lea r10, operand
//     mov rcx, value                with rcx spilled
//     lea rcx, [rcx + r10 - descriptor + gs:[key]]
//     jrcxz 1f
//     hlt
//  1:
void sequence_emitter::emit_check(const planned_instruction& store) {
  const ZydisDecodedInstruction& zydis = store.decoded.zydis;
  const std::uint64_t pc = store.decoded.address;
  const auto add_r11 = [&] { out_.emit({0x4a, 0x8d, 0x0c, 0x19}); };
  out_.mark(stage::before, pc);
  general_.plain_.emit_operand(store, true);
  out_.store(offsetof(control_block, spilled), reg::rcx);
  out_.mark(stage::before, pc, rcx_spilled);

  const auto value = static_cast<reg>(zydis.raw.rex.R << 3 | zydis.raw.modrm.reg);
  if (zydis.raw.imm[0].size != 0) {
    out_.set(reg::rcx, copy_.original.descriptor);
  } else if (value == reg::r10 || value == reg::r11) {
    out_.load(reg::rcx,
              value == reg::r10 ? offsetof(control_block, r10) : offsetof(control_block, r11));
  } else {
    out_.emit({static_cast<std::uint8_t>(0x48 | zydis.raw.rex.R << 2), 0x89,
               static_cast<std::uint8_t>(0xc1 | zydis.raw.modrm.reg << 3)});
  }
  out_.emit({0x4a, 0x8d, 0x0c, 0x11});
  out_.set(reg::r11, -copy_.original.descriptor);
  add_r11();
  out_.load(reg::r11, zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS
                          ? offsetof(control_block, rseq_key_from_fs)
                          : offsetof(control_block, rseq_key));
  add_r11();
  out_.emit({if_zero, 1});
  out_.mark(stage::native, pc, rcx_spilled);
  out_.emit({trap_opcode});
  out_.mark(stage::before, pc, rcx_spilled);
  out_.load(reg::rcx, offsetof(control_block, spilled));
}

//             lea r11, [rip + descriptor]
//             mov [r10], r11
//     start:  mov r11, gs:[position]
void sequence_emitter::emit_announcement(const planned_instruction& store, offset descriptor) {
  note_progress(copy_.abort_trap);
  out_.branch({0x4c, 0x8d, 0x1d}, descriptor);
  if (store.decoded.zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS) out_.emit({0x64});
  out_.emit({0x4d, 0x89, 0x1a});
  copy_.start = out_.here();
  out_.mark(stage::before, store.decoded.next());
  out_.load(reg::r11, offsetof(control_block, position));
  general_.plain_.start_block();
}

// A branch that is aborted before its progress is noted has not been taken.
//             jmp 1f
//     jump:   lea r11, [r11 + 8]
//             (progress)
//             mov gs:[position], r11
//     1:
void sequence_emitter::emit_entry(planned_instruction& planned, bool is_fallen_into) {
  const std::uint64_t pc = planned.decoded.address;
  offset skip = offset::none;
  if (is_fallen_into) {
    mark_progress(stage::before, pc);
    general_.plain_.restore_pointer();
    skip = out_.branch({0xe9});
  }
  planned.jump_entry = out_.here();
  out_.mark(stage::advancing, pc);
  out_.emit({0x4d, 0x8d, 0x5b, sizeof(raw_record)});
  mark_progress(stage::advanced, pc);
  out_.store(offsetof(control_block, position), reg::r11);
  if (is_fallen_into) out_.point_here(skip);
}

// A register that the translation displaces at some time is displaced from the start here, so that
// one point holds throughout.
void sequence_emitter::emit_instruction(const planned_instruction& planned) {
  const std::uint64_t pc = planned.decoded.address;
  mark_progress(stage::before, pc);
  general_.plain_.restore_pointer();
  general_.plain_.start_block();
  if (planned.decoded.effect == flow::branch) {
    general_.emit_branch(planned);
    copy_.committed = out_.here();
    return;
  }
  const auto [registers, bytes_after] = try_out(planned);
  if (registers & r10_live) out_.load(reg::r10, offsetof(control_block, r10));
  if (registers & r11_live) out_.load(reg::r11, offsetof(control_block, r11));
  if (registers & rsi_spilled) out_.store(offsetof(control_block, spilled), reg::rsi);
  if (registers & rdi_spilled) out_.store(offsetof(control_block, spilled), reg::rdi);
  if (registers != 0) mark_progress(stage::before, pc, registers);
  general_.plain_.emit(planned);
  copy_.committed = out_.here() - bytes_after;
}

//     mov dword gs:[sequence_progress], point
void sequence_emitter::note_progress(offset point) {
  out_.emit({0x65, 0xc7, 0x04, 0x25});
  out_.number<std::uint32_t>(offsetof(control_block, sequence_progress));
  out_.number(point);
}

void sequence_emitter::mark_progress(stage state, std::uint64_t pc, std::uint8_t registers) {
  out_.mark(state, pc, registers);
  note_progress(out_.here());
}

}  // namespace bts::translate
