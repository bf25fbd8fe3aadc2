// SPDX-License-Identifier: MIT
#include "x86/instruction.hpp"

namespace bts {
namespace {

ZydisDecoder make_decoder(ZydisMachineMode mode, ZydisStackWidth width) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, mode, width);
  return decoder;
}

const ZydisDecoder decoder_64 = make_decoder(ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
const ZydisDecoder decoder_32 =
    make_decoder(ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);

std::uint64_t truncate(std::uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & ((std::uint64_t{1} << bits) - 1);
}

branch_kind kind_of(const ZydisDecodedInstruction& decoded) {
  const bool direct = decoded.raw.imm[0].is_relative;
  // Zydis files the transactional instructions under branches.
  if (decoded.meta.isa_ext == ZYDIS_ISA_EXT_RTM) return branch_kind::unknown;
  // It also knows the branches of Knights Corner, which fault on x86-64.
  if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return branch_kind::unknown;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
      return branch_kind::conditional;
    case ZYDIS_CATEGORY_UNCOND_BR:
      return direct ? branch_kind::jump : branch_kind::indirect_jump;
    case ZYDIS_CATEGORY_CALL:
      return direct ? branch_kind::call : branch_kind::indirect_call;
    case ZYDIS_CATEGORY_RET:
      return branch_kind::ret;
    default:
      return branch_kind::unknown;
  }
}

flow flow_of(const ZydisDecodedInstruction& decoded) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
      return flow::system_call;
    case ZYDIS_MNEMONIC_INT:
      return (decoded.raw.imm[0].value.u & 0xff) == 0x80 ? flow::system_call : flow::trap;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
      return flow::trap;
    default:
      return flow::straight;
  }
}

// `code` is the low nibble of the opcode; its lowest bit negates the condition.
bool condition_holds(unsigned code, std::uint64_t flags) {
  const bool carry = flags & 0x1;
  const bool parity = flags & 0x4;
  const bool zero = flags & 0x40;
  const bool sign = flags & 0x80;
  const bool overflow = flags & 0x800;
  const bool less = sign != overflow;
  const bool holds[] = {overflow, carry, zero, carry || zero, sign, parity, less, less || zero};
  return holds[code >> 1] != static_cast<bool>(code & 1);
}

// Of a general register of any width but the high bytes; 0 for no register.
std::uint64_t register_value(ZydisRegister name, const registers& regs) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return 0;
  const std::uint64_t values[] = {regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp,
                                  regs.rsi, regs.rdi, regs.r8,  regs.r9,  regs.r10, regs.r11,
                                  regs.r12, regs.r13, regs.r14, regs.r15};
  return truncate(values[whole - ZYDIS_REGISTER_RAX],
                  ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name));
}

std::uint64_t operand_address(const instruction& decoded, const ZydisDecodedOperand& operand,
                              const registers& regs) {
  const auto& memory = operand.mem;
  const bool relative = memory.base == ZYDIS_REGISTER_RIP || memory.base == ZYDIS_REGISTER_EIP;
  const std::uint64_t offset = (relative ? decoded.next() : register_value(memory.base, regs)) +
                               register_value(memory.index, regs) * memory.scale +
                               static_cast<std::uint64_t>(memory.disp.value);
  const std::uint64_t segment = memory.segment == ZYDIS_REGISTER_FS   ? regs.fs_base
                                : memory.segment == ZYDIS_REGISTER_GS ? regs.gs_base
                                                                      : 0;
  return segment + truncate(offset, decoded.zydis.address_width);
}

}  // namespace

bool instruction::repeats() const {
  return zydis.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

bool instruction::is_far() const {
  return zydis.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
         (kind == branch_kind::ret && zydis.opcode == 0xcf);
}

bool instruction::has_memory_operand() const {
  return (zydis.attributes & ZYDIS_ATTRIB_HAS_MODRM) && zydis.raw.modrm.mod != 3;
}

bool instruction::always_faults() const {
  const ZydisMnemonic name = zydis.mnemonic;
  return name == ZYDIS_MNEMONIC_UD0 || name == ZYDIS_MNEMONIC_UD1 || name == ZYDIS_MNEMONIC_UD2 ||
         name == ZYDIS_MNEMONIC_HLT;
}

bool instruction::delays_trap() const {
  return zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
         ((zydis.opcode == 0x8e && zydis.raw.modrm.reg == 2) || zydis.opcode == 0x17);
}

bool instruction::pushes_flags() const {
  return zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && zydis.opcode == 0x9c;
}

bool instruction::loads_flags() const {
  return zydis.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
         (zydis.opcode == 0x9d || zydis.opcode == 0xcf);
}

bool decode(std::span<const std::uint8_t> code, std::uint64_t address, bool is_32_bit,
            instruction& out) {
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(is_32_bit ? &decoder_32 : &decoder_64,
                                                  &out.context, code.data(), code.size(),
                                                  &out.zydis))) {
    return false;
  }
  out.address = address;
  out.kind = kind_of(out.zydis);
  out.effect = out.kind == branch_kind::unknown ? flow_of(out.zydis) : flow::branch;
  out.target = 0;
  if (out.zydis.raw.imm[0].is_relative) {
    out.target = truncate(out.next() + out.zydis.raw.imm[0].value.u, is_32_bit ? 32 : 64);
  }
  return true;
}

operand_list decode_operands(const instruction& decoded) {
  operand_list operands;
  const bool is_64_bit = decoded.zydis.machine_mode == ZYDIS_MACHINE_MODE_LONG_64;
  if (ZYAN_SUCCESS(ZydisDecoderDecodeOperands(is_64_bit ? &decoder_64 : &decoder_32,
                                              &decoded.context, &decoded.zydis, operands.items,
                                              decoded.zydis.operand_count))) {
    operands.count = decoded.zydis.operand_count;
  }
  return operands;
}

bool is_taken(const instruction& branch, const registers& regs) {
  if (branch.kind != branch_kind::conditional) return true;
  const std::uint64_t count = truncate(regs.rcx, branch.zydis.address_width);
  const bool zero = regs.eflags & 0x40;
  switch (branch.zydis.opcode) {
    case 0xe0:  // loopne
      return count != 1 && !zero;
    case 0xe1:  // loope
      return count != 1 && zero;
    case 0xe2:  // loop
      return count != 1;
    case 0xe3:  // jrcxz
      return count == 0;
    default:
      return condition_holds(branch.zydis.opcode & 0xf, regs.eflags);
  }
}

target_source source_of_target(const instruction& branch, const registers& regs) {
  if (branch.kind == branch_kind::ret) return {true, regs.rsp};
  const operand_list operands = decode_operands(branch);
  const ZydisDecodedOperand& operand = operands.items[0];
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER)
    return {false, register_value(operand.reg.value, regs)};
  return {true, operand_address(branch, operand, regs)};
}

}  // namespace bts
