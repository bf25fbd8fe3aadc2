// SPDX-License-Identifier: MIT
// The module's instruction classifier against Zydis. This runs on the host.
#include <array>
#include <random>

#include <Zydis/Zydis.h>
#include <gtest/gtest.h>

extern "C" {
#include "insn.h"
}

namespace {

using code = std::array<std::uint8_t, BTS_INSN_MAX_LENGTH>;

bts_insn_kind expected_kind(const ZydisDecodedInstruction& decoded,
                            const ZydisDecodedOperand& first) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_RET:
      return BTS_INSN_BRANCH;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
      return BTS_INSN_IRET;
    case ZYDIS_MNEMONIC_LOOP:
      return BTS_INSN_LOOP;
    case ZYDIS_MNEMONIC_LOOPE:
      return BTS_INSN_LOOPE;
    case ZYDIS_MNEMONIC_LOOPNE:
      return BTS_INSN_LOOPNE;
    case ZYDIS_MNEMONIC_JCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
    case ZYDIS_MNEMONIC_JRCXZ:
      return BTS_INSN_JCXZ;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
      return BTS_INSN_SYSCALL;
    case ZYDIS_MNEMONIC_INT:
      return (first.imm.value.u & 0xff) == 0x80 ? BTS_INSN_SYSCALL : BTS_INSN_PLAIN;
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
      return BTS_INSN_PUSHF;
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
      return BTS_INSN_POPF;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_POP:
      return first.type == ZYDIS_OPERAND_TYPE_REGISTER && first.reg.value == ZYDIS_REGISTER_SS
                 ? BTS_INSN_LOAD_SS
                 : BTS_INSN_PLAIN;
    case ZYDIS_MNEMONIC_XBEGIN:
      return BTS_INSN_XBEGIN;
    case ZYDIS_MNEMONIC_XEND:  // Zydis files it under conditional branches.
      return BTS_INSN_PLAIN;
    default:
      // Those with a VEX prefix are the Xeon Phi's.
      return decoded.meta.category == ZYDIS_CATEGORY_COND_BR &&
                     decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY
                 ? BTS_INSN_JCC
                 : BTS_INSN_PLAIN;
  }
}

// Returns whether the bytes were a valid instruction.
bool compare(const ZydisDecoder& decoder, unsigned bits, const code& bytes) {
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands))) {
    EXPECT_NE(bts_insn_classify(bytes.data(), bytes.size(), bits).kind, BTS_INSN_TRUNCATED);
    return false;
  }
  const bts_insn_kind kind = expected_kind(decoded, operands[0]);
  const bts_insn whole = bts_insn_classify(bytes.data(), decoded.length, bits);
  bool agrees = whole.kind == kind;
  if (kind == BTS_INSN_LOAD_SS) agrees &= whole.length == decoded.length;
  if (kind >= BTS_INSN_LOOPNE && kind <= BTS_INSN_JCXZ) {
    agrees &= whole.address_bits == decoded.address_width;
  }
  for (std::size_t size = 0; size < decoded.length; ++size) {
    const bts_insn_kind part = bts_insn_classify(bytes.data(), size, bits).kind;
    agrees &= part == kind || part == BTS_INSN_TRUNCATED;
  }
  if (!agrees) ADD_FAILURE() << bits << " bits: " << testing::PrintToString(bytes);
  return true;
}

// Every pair of first bytes, behind random prefixes and before random operands.
void compare_all(ZydisMachineMode mode, ZydisStackWidth stack, unsigned bits) {
  constexpr std::uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66,
                                       0x67, 0x67, 0xf2, 0xf3, 0x41, 0x48};
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, mode, stack);
  std::minstd_rand random(bits);
  int valid = 0;
  for (const std::size_t prefix_count : {0, 1, 2, 12}) {
    for (unsigned pair = 0; pair <= 0xffff && !testing::Test::HasFailure(); ++pair) {
      code bytes;
      for (std::size_t at = 0; at < bytes.size(); ++at) {
        bytes[at] = at < prefix_count ? prefixes[random() % sizeof prefixes] : random() >> 8;
      }
      bytes[prefix_count] = pair >> 8;
      bytes[prefix_count + 1] = pair;
      valid += compare(decoder, bits, bytes) ? 1 : 0;
    }
  }
  EXPECT_GT(valid, 150'000);
}

TEST(classifier, agrees_with_zydis_in_64_bit_code) {
  compare_all(ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64, 64);
}

TEST(classifier, agrees_with_zydis_in_32_bit_code) {
  compare_all(ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32, 32);
}

TEST(classifier, agrees_with_zydis_in_16_bit_code) {
  compare_all(ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16, 16);
}

}  // namespace
