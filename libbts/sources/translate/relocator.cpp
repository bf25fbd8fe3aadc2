// SPDX-License-Identifier: MIT
#include "sources/translate/relocator.hpp"

namespace bts::translate {
namespace {

constexpr std::uint8_t rex_b = 1;
constexpr std::uint8_t rex_x = 2;

bool overwrites_whole(const instruction& decoded, const ZydisDecodedOperand& operand) {
  switch (decoded.zydis.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_POP:
      return operand.actions == ZYDIS_OPERAND_ACTION_WRITE && operand.size >= 32;
    default:
      return false;
  }
}

// A REX prefix would turn ah, ch, dh or bh into another register.
bool may_use_high_byte(const ZydisDecodedInstruction& zydis) {
  return zydis.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && zydis.operand_width == 8 &&
         !(zydis.attributes & ZYDIS_ATTRIB_HAS_REX) && zydis.raw.modrm.reg >= 4 &&
         zydis.raw.imm[0].size == 0;
}

// A one-byte nop is kept. Unoptimised code begins source lines with one, and a watchpoint that
// fires just before it must stop there.
bool does_nothing(const ZydisDecodedInstruction& zydis) {
  if (zydis.length == 1) return false;
  return zydis.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
         (zydis.mnemonic == ZYDIS_MNEMONIC_NOP && (zydis.opcode == 0x1f || zydis.opcode == 0x90));
}

}  // namespace

// `pop` computes its address after it has moved the stack pointer.
bool can_rebase_from_gs(const instruction& decoded) {
  const ZydisDecodedInstruction& zydis = decoded.zydis;
  return (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) && decoded.effect == flow::straight &&
         decoded.has_memory_operand() && zydis.address_width == 64 &&
         zydis.mnemonic != ZYDIS_MNEMONIC_POP && !may_use_high_byte(zydis) &&
         !relocator::may_use_taken_registers(decoded);
}

bool is_rip_relative(const instruction& decoded) {
  const auto& zydis = decoded.zydis;
  return (zydis.attributes & ZYDIS_ATTRIB_HAS_MODRM) && zydis.raw.modrm.mod == 0 &&
         zydis.raw.modrm.rm == 5 && zydis.raw.disp.size == 32;
}

std::uint64_t rip_relative_address(const instruction& decoded) {
  return decoded.next() + decoded.zydis.raw.disp.value;
}

// Outside the vector encodings, r10 and r11 take a REX bit and a field of 2 or 3.
bool relocator::may_use_taken_registers(const instruction& decoded) {
  const auto& zydis = decoded.zydis;
  if (zydis.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return true;
  if (!(zydis.attributes & ZYDIS_ATTRIB_HAS_REX)) return false;
  const auto& raw = zydis.raw;
  const auto taken = [](unsigned extension, unsigned field) {
    return extension && (field & 6) == 2;
  };
  if (!(zydis.attributes & ZYDIS_ATTRIB_HAS_MODRM)) return taken(raw.rex.B, zydis.opcode);
  if (taken(raw.rex.R, raw.modrm.reg) || taken(raw.rex.B, raw.modrm.rm)) return true;
  return (zydis.attributes & ZYDIS_ATTRIB_HAS_SIB) &&
         (taken(raw.rex.X, raw.sib.index) || taken(raw.rex.B, raw.sib.base));
}

relocator::usages relocator::usages_of(const instruction& decoded) {
  usages uses;
  if (!may_use_taken_registers(decoded)) return uses;
  const auto note = [&](ZydisRegister name, bool read, bool written) {
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    uses.rsi.used |= whole == ZYDIS_REGISTER_RSI;
    if (whole != ZYDIS_REGISTER_R10 && whole != ZYDIS_REGISTER_R11) return;
    usage& use = whole == ZYDIS_REGISTER_R10 ? uses.r10 : uses.r11;
    use = {true, use.read || read, use.written || written};
  };
  for (const ZydisDecodedOperand& operand : decode_operands(decoded)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      note(operand.reg.value, !overwrites_whole(decoded, operand),
           operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      note(operand.mem.base, true, false);
      note(operand.mem.index, true, false);
    }
  }
  return uses;
}

void relocator::restore_pointer() {
  if (std::exchange(r11_loaded_, false)) out_.load(reg::r11, offsetof(control_block, position));
}

void relocator::load_inputs(const usages& uses) {
  if (uses.r10.read && !r10_loaded_) out_.load(reg::r10, offsetof(control_block, r10));
  if (uses.r11.read && !r11_loaded_) out_.load(reg::r11, offsetof(control_block, r11));
  r10_loaded_ |= uses.r10.used;
  r11_loaded_ |= uses.r11.used;
}

void relocator::store_outputs(const usages& uses, std::uint64_t next, std::uint8_t spilled) {
  const std::uint8_t displaced_registers =
      (uses.r10.written ? r10_live : 0) | (uses.r11.written ? r11_live : 0) | spilled;
  if (displaced_registers == 0) return;
  out_.mark(stage::before, next, displaced_registers);
  if (uses.r10.written) out_.store(offsetof(control_block, r10), reg::r10);
  if (uses.r11.written) out_.store(offsetof(control_block, r11), reg::r11);
  if (spilled != 0)
    out_.load(spilled == rsi_spilled ? reg::rsi : reg::rdi, offsetof(control_block, spilled));
}

void relocator::emit(const planned_instruction& planned) {
  const instruction& decoded = planned.decoded;
  if (does_nothing(decoded.zydis)) return;
  if (can_rebase_from_gs(decoded)) return emit_from_gs(planned);
  const usages uses = usages_of(decoded);
  if (uses.r10.used || uses.r11.used || is_rip_relative(decoded)) {
    out_.mark(stage::before, decoded.address);
    load_inputs(uses);
    std::uint8_t spilled = 0;
    if (is_rip_relative(decoded)) {
      spilled = emit_relative(planned, uses);
    } else {
      out_.copy(planned.bytes());
    }
    store_outputs(uses, decoded.next(), spilled);
    return;
  }
  out_.mark_copied(decoded.address);
  out_.copy(planned.bytes());
  if (decoded.zydis.mnemonic == ZYDIS_MNEMONIC_POPFQ ||
      decoded.zydis.mnemonic == ZYDIS_MNEMONIC_POPF) {
    // If it sets the trap flag, the first trap must follow something that is not the program's.
    out_.mark(stage::before, decoded.next());
    out_.emit({0x90});
  }
}

// The cache is too far from the program for a displacement. Returns which register it spilled.
//     lea reg, [rip + x]   becomes   mov reg, address
//     op  [rip + x]        becomes   op [address]                    in the lowest 2 GiB
//                          or        mov r10, address; op [r10]      or rsi, or rdi
// In a shared image, the address is the image's start, which is loaded, and a displacement.
std::uint8_t relocator::emit_relative(const planned_instruction& planned, const usages& uses) {
  const ZydisDecodedInstruction& zydis = planned.decoded.zydis;
  const std::uint64_t address = rip_relative_address(planned.decoded);
  if (zydis.mnemonic == ZYDIS_MNEMONIC_LEA && zydis.operand_width == 64) {
    const auto to = static_cast<reg>(zydis.raw.rex.R << 3 | zydis.raw.modrm.reg);
    out_.set_address(to, address, reg::r10);
    if (to != reg::r10 && !out_.fixed_address(address)) r10_loaded_ = false;
    return 0;
  }
  if (const auto fixed = out_.fixed_address(address); fixed && *fixed <= INT32_MAX) {
    emit_rebased(planned, std::nullopt, static_cast<std::int32_t>(*fixed));
    return 0;
  }
  const bool spills = may_use_high_byte(zydis) || uses.r10.used;
  const reg base = !spills ? reg::r10 : uses.rsi.used ? reg::rdi : reg::rsi;
  const std::uint8_t spilled = !spills ? 0 : base == reg::rsi ? rsi_spilled : rdi_spilled;
  if (spills) {
    out_.store(offsetof(control_block, spilled), base);
    out_.mark(stage::before, planned.decoded.address, spilled);
  }
  emit_rebased(planned, base, out_.set_base(base, address));
  if (base == reg::r10) r10_loaded_ = false;
  return spilled;
}

// The segment register is ours, so the program's base is added by hand.
//     lea r10, operand
//     mov rcx, gs:[gs_base]        with rcx spilled
//     lea r10, [rcx + r10]
//     op  [r10]
void relocator::emit_from_gs(const planned_instruction& planned) {
  const std::uint64_t pc = planned.decoded.address;
  out_.mark(stage::before, pc);
  emit_operand(planned, true);
  out_.store(offsetof(control_block, spilled), reg::rcx);
  out_.mark(stage::before, pc, rcx_spilled);
  out_.load(reg::rcx, offsetof(control_block, gs_base));
  out_.emit({0x4e, 0x8d, 0x14, 0x11});
  out_.load(reg::rcx, offsetof(control_block, spilled));
  out_.mark(stage::before, pc);
  emit_rebased(planned, reg::r10, 0);
}

// Copies the instruction with its memory operand changed to [base + displacement].
void relocator::emit_rebased(const planned_instruction& planned, std::optional<reg> base,
                             std::int32_t displacement) {
  const ZydisDecodedInstruction& zydis = planned.decoded.zydis;
  const auto code = planned.bytes();
  const std::uint8_t extension = base == reg::r10 ? rex_b : 0;
  const std::size_t modrm = zydis.raw.modrm.offset;
  const bool has_rex = zydis.attributes & ZYDIS_ATTRIB_HAS_REX;
  const bool from_gs = zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS;
  std::size_t at = zydis.raw.prefix_count;

  // A REX prefix counts only if it comes last.
  for (const std::uint8_t prefix : code.first(at)) {
    const bool is_segment = prefix == 0x64 || prefix == 0x65;
    if ((prefix & 0xf0) != 0x40 && !(is_segment && from_gs)) out_.number(prefix);
  }
  // The vector prefixes hold the X and B bits inverted, in bits 6 and 5 of their second byte.
  const auto vector_bits = static_cast<std::uint8_t>((~extension & (rex_x | rex_b)) << 5);
  if (zydis.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
      zydis.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW) {
    const std::uint8_t rex = has_rex ? code[at - 1] & ~(rex_x | rex_b) : 0x40;
    if (has_rex || extension != 0) out_.number<std::uint8_t>(rex | extension);
  } else if (code[at] != 0xc5) {
    out_.emit({code[at], static_cast<std::uint8_t>((code[at + 1] & 0x9f) | vector_bits)});
    at += 2;
  } else if (extension != 0) {
    out_.emit({0xc4, static_cast<std::uint8_t>((code[at + 1] & 0x80) | vector_bits | 1),
               static_cast<std::uint8_t>(code[at + 1] & 0x7f)});
    at += 2;
  }
  out_.copy(code.subspan(at, modrm - at));
  const unsigned operand =
      !base ? 4 : (static_cast<unsigned>(*base) & 7) | (displacement != 0 ? 0x80 : 0);
  out_.number<std::uint8_t>((code[modrm] & 0x38) | operand);
  if (!base) out_.emit({0x25});
  if (!base || displacement != 0) out_.number(displacement);
  const std::size_t index_bytes = zydis.attributes & ZYDIS_ATTRIB_HAS_SIB ? 1 : 0;
  out_.copy(code.subspan(modrm + 1 + index_bytes + zydis.raw.disp.size / 8));
}

void relocator::emit_operand(const planned_instruction& planned, bool address_only) {
  const instruction& decoded = planned.decoded;
  const ZydisDecodedInstruction& zydis = decoded.zydis;
  const bool relative = is_rip_relative(decoded);
  const std::int32_t rest = relative ? out_.set_base(reg::r10, rip_relative_address(decoded)) : 0;
  if (!relative) load_inputs(usages_of(decoded));
  r10_loaded_ = false;
  if (!address_only && (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS)) out_.emit({0x64});
  const std::uint8_t opcode = address_only ? 0x8d : 0x8b;
  if (relative) {
    out_.emit({0x4d, opcode, static_cast<std::uint8_t>(rest != 0 ? 0x92 : 0x12)});
    if (rest != 0) out_.number(rest);  // r10, [r10 + rest]
    return;
  }
  if (zydis.address_width == 32) out_.emit({0x67});
  const std::size_t modrm = zydis.raw.modrm.offset;
  const std::size_t end = zydis.raw.imm[0].size != 0 ? zydis.raw.imm[0].offset : zydis.length;
  out_.emit({static_cast<std::uint8_t>(0x4c | zydis.raw.rex.X << 1 | zydis.raw.rex.B), opcode,
             static_cast<std::uint8_t>((planned.code[modrm] & 0xc7) | 0x10)});
  out_.copy(planned.bytes().subspan(modrm + 1, end - modrm - 1));
}

}  // namespace bts::translate
