// SPDX-License-Identifier: MIT
#include "sources/translate/guards.hpp"

#include <algorithm>
#include <bit>

namespace bts::translate {
namespace {

bool ends_check(const instruction& decoded) {
  if (decoded.effect != flow::straight) return true;
  const operand_list operands = decode_operands(decoded);
  return std::any_of(operands.begin(), operands.end(), [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
  });
}

bool could_be_descriptor(std::uint64_t value) {
  constexpr std::uint64_t descriptor_alignment = 32;
  constexpr std::uint64_t lowest_mapping = 0x10000;
  return value % descriptor_alignment == 0 && value >= lowest_mapping && value >> 47 == 0;
}

void emit_spill(assembler& out, std::uint64_t pc) {
  out.store(offsetof(control_block, spilled), reg::rcx);
  out.mark(stage::before, pc, rcx_spilled);
}

}  // namespace

void change_guard::emit(std::span<planned_instruction* const> rest) {
  if (covered_ > 0) {
    --covered_;
    return;
  }
  const std::uint64_t pc = rest.front()->decoded.address;
  bytes expected;
  std::size_t count = 0;
  for (const planned_instruction* planned : rest) {
    if (planned->how != planned_instruction::treatment::translate ||
        planned->decoded.address != pc + expected.size() || (count > 0 && planned->has_entry())) {
      break;
    }
    expected.insert(expected.end(), planned->bytes().begin(), planned->bytes().end());
    ++count;
    if (ends_check(planned->decoded)) break;
  }
  if (count == 0) return;
  covered_ = count - 1;

  out_.mark(stage::before, pc);
  emit_spill(out_, pc);
  // The last piece overlaps the one before, rather than reach past the code.
  const std::size_t width = std::min<std::size_t>(std::bit_floor(expected.size()), 8);
  for (std::size_t done = 0; done < expected.size(); done += width) {
    const std::size_t at = std::min(done, expected.size() - width);
    emit_comparison(pc, pc + at, std::span(expected).subspan(at, width));
  }
  out_.load(reg::rcx, offsetof(control_block, spilled));
  plain_.r10_clobbered();
}

//     mov rcx, address
//     movzx rcx, [rcx]
//     mov r10, -expected
//     lea rcx, [rcx + r10]
//     jrcxz 1f
//     hlt
// 1:
void change_guard::emit_comparison(std::uint64_t pc, std::uint64_t address,
                                   std::span<const std::uint8_t> expected) {
  std::uint64_t value = 0;
  std::memcpy(&value, expected.data(), expected.size());
  out_.set(reg::rcx, address);
  if (expected.size() == 8) out_.emit({0x48, 0x8b, 0x09});
  if (expected.size() == 4) out_.emit({0x8b, 0x09});
  if (expected.size() == 2) out_.emit({0x0f, 0xb7, 0x09});
  if (expected.size() == 1) out_.emit({0x0f, 0xb6, 0x09});
  out_.set(reg::r10, -value);
  out_.emit({0x4a, 0x8d, 0x0c, 0x11});
  out_.emit({if_zero, 1});
  out_.mark(stage::stale, pc, rcx_spilled);
  out_.emit({trap_opcode});
  out_.mark(stage::before, pc, rcx_spilled);
}

bool rseq_watch::is_suspect(const instruction& decoded) {
  const ZydisDecodedInstruction& zydis = decoded.zydis;
  const auto& raw = zydis.raw;
  const unsigned register_bit = 1U << (raw.rex.R << 3 | raw.modrm.reg);
  if (zydis.mnemonic == ZYDIS_MNEMONIC_LEA) {
    const bool suspect =
        is_rip_relative(decoded) && could_be_descriptor(rip_relative_address(decoded));
    descriptor_registers_ = (descriptor_registers_ & ~register_bit) | (suspect ? register_bit : 0);
    return false;
  }
  if (zydis.mnemonic != ZYDIS_MNEMONIC_MOV) return false;
  const bool suspect_value = raw.imm[0].size >= 32 && could_be_descriptor(raw.imm[0].value.u);
  const bool has_modrm = zydis.attributes & ZYDIS_ATTRIB_HAS_MODRM;
  if (!has_modrm || raw.modrm.mod == 3) {
    const unsigned number = raw.rex.B << 3 | (has_modrm ? raw.modrm.rm : zydis.opcode & 7);
    if (suspect_value) descriptor_registers_ |= 1U << number;
    return false;
  }
  if (zydis.opcode == 0x8b) descriptor_registers_ &= ~register_bit;
  const bool on_stack =
      (zydis.attributes & ZYDIS_ATTRIB_HAS_SIB) && raw.sib.base == 4 && !raw.rex.B;
  if (on_stack || zydis.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT) return false;
  if (zydis.opcode == 0xc7) return suspect_value;
  return zydis.opcode == 0x89 && zydis.operand_width == 64 &&
         (near_signature_ || continues_unseen_code_ ||
          (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS) ||
          (descriptor_registers_ & register_bit));
}

//     lea r10, operand
//     mov rcx, gs:[key]
//     lea rcx, [rcx + r10]
//     jrcxz native
void rseq_watch::emit(const planned_instruction& planned) {
  continues_unseen_code_ |= planned.continued_at && !planned.jumped_to && !planned.called;
  if (planned.decoded.effect == flow::branch) continues_unseen_code_ = false;
  if (!is_suspect(planned.decoded)) return;
  const std::uint64_t pc = planned.decoded.address;
  const bool from_fs = planned.decoded.zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS;
  out_.mark(stage::before, pc);
  plain_.emit_operand(planned, true);
  emit_spill(out_, pc);
  out_.load(reg::rcx, from_fs ? offsetof(control_block, rseq_key_from_fs)
                              : offsetof(control_block, rseq_key));
  out_.emit({0x4a, 0x8d, 0x0c, 0x11});
  out_.trap_if_zero(stage::native, pc);
  out_.mark(stage::before, pc, rcx_spilled);
  out_.load(reg::rcx, offsetof(control_block, spilled));
}

}  // namespace bts::translate
