// SPDX-License-Identifier: MIT
// Checks the module's instruction classifier against Zydis. An input is one byte for the mode, one
// for the flags, one for the count register, and then the instruction.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include <Zydis/Zydis.h>

extern "C" {
#include "insn.h"
}

namespace {

struct mode {
  unsigned bits;
  ZydisMachineMode machine;
  ZydisStackWidth stack;
};

constexpr std::array modes{mode{64, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64},
                           mode{32, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32},
                           mode{16, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16}};

// Values that are 0 or 1 in some widths and not in others.
constexpr std::array<std::uint64_t, 8> counts{
    0, 1, 2, 0x1'0000, 0x1'0001, 1UL << 32, (1UL << 32) + 1, ~0UL};

struct machine_state {
  bool carry, parity, zero, sign, overflow;
  std::uint64_t count;

  machine_state(std::uint8_t flag_bits, std::uint8_t count_choice)
      : carry(flag_bits & 1),
        parity(flag_bits & 2),
        zero(flag_bits & 4),
        sign(flag_bits & 8),
        overflow(flag_bits & 16),
        count(counts[count_choice % counts.size()]) {}

  std::uint64_t flags() const {
    return carry * ZYDIS_CPUFLAG_CF | parity * ZYDIS_CPUFLAG_PF | zero * ZYDIS_CPUFLAG_ZF |
           sign * ZYDIS_CPUFLAG_SF | overflow * ZYDIS_CPUFLAG_OF;
  }
};

struct decoded {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

bts_insn_kind kind_by_category(const ZydisDecodedInstruction& instruction) {
  // Zydis also knows the branches of Knights Corner, which fault on x86-64.
  if (instruction.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return BTS_INSN_PLAIN;
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
      return BTS_INSN_JCC;
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_RET:
      return BTS_INSN_BRANCH;
    default:
      return BTS_INSN_PLAIN;
  }
}

bts_insn_kind expected_kind(const decoded& code) {
  const ZydisDecodedOperand& first = code.operands[0];
  switch (code.instruction.mnemonic) {
      // clang-format off
    case ZYDIS_MNEMONIC_IRET: case ZYDIS_MNEMONIC_IRETD: case ZYDIS_MNEMONIC_IRETQ:
      return BTS_INSN_IRET;
    case ZYDIS_MNEMONIC_JCXZ: case ZYDIS_MNEMONIC_JECXZ: case ZYDIS_MNEMONIC_JRCXZ:
      return BTS_INSN_JCXZ;
    case ZYDIS_MNEMONIC_PUSHF: case ZYDIS_MNEMONIC_PUSHFD: case ZYDIS_MNEMONIC_PUSHFQ:
      return BTS_INSN_PUSHF;
    case ZYDIS_MNEMONIC_POPF: case ZYDIS_MNEMONIC_POPFD: case ZYDIS_MNEMONIC_POPFQ:
      return BTS_INSN_POPF;
    case ZYDIS_MNEMONIC_SYSCALL: case ZYDIS_MNEMONIC_SYSENTER: return BTS_INSN_SYSCALL;
    case ZYDIS_MNEMONIC_LOOP: return BTS_INSN_LOOP;
    case ZYDIS_MNEMONIC_LOOPE: return BTS_INSN_LOOPE;
    case ZYDIS_MNEMONIC_LOOPNE: return BTS_INSN_LOOPNE;
    case ZYDIS_MNEMONIC_XBEGIN: return BTS_INSN_XBEGIN;
    // clang-format on
    // Zydis counts these as branches. Outside a transaction, where every stepped thread is, one
    // does nothing and the other faults.
    case ZYDIS_MNEMONIC_XABORT:
    case ZYDIS_MNEMONIC_XEND:
      return BTS_INSN_PLAIN;
    case ZYDIS_MNEMONIC_INT:
      return first.imm.value.u == 0x80 ? BTS_INSN_SYSCALL : BTS_INSN_PLAIN;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_POP:
      return first.type == ZYDIS_OPERAND_TYPE_REGISTER && first.reg.value == ZYDIS_REGISTER_SS
                 ? BTS_INSN_LOAD_SS
                 : BTS_INSN_PLAIN;
    default:
      return kind_by_category(code.instruction);
  }
}

bool expected_taken(const decoded& code, const machine_state& state) {
  const std::uint64_t mask = ~0UL >> (64 - code.instruction.address_width);
  const bool goes_on = ((state.count - 1) & mask) != 0;
  switch (code.instruction.mnemonic) {
      // clang-format off
    case ZYDIS_MNEMONIC_JO: return state.overflow;
    case ZYDIS_MNEMONIC_JNO: return !state.overflow;
    case ZYDIS_MNEMONIC_JB: return state.carry;
    case ZYDIS_MNEMONIC_JNB: return !state.carry;
    case ZYDIS_MNEMONIC_JZ: return state.zero;
    case ZYDIS_MNEMONIC_JNZ: return !state.zero;
    case ZYDIS_MNEMONIC_JBE: return state.carry || state.zero;
    case ZYDIS_MNEMONIC_JNBE: return !state.carry && !state.zero;
    case ZYDIS_MNEMONIC_JS: return state.sign;
    case ZYDIS_MNEMONIC_JNS: return !state.sign;
    case ZYDIS_MNEMONIC_JP: return state.parity;
    case ZYDIS_MNEMONIC_JNP: return !state.parity;
    case ZYDIS_MNEMONIC_JL: return state.sign != state.overflow;
    case ZYDIS_MNEMONIC_JNL: return state.sign == state.overflow;
    case ZYDIS_MNEMONIC_JLE: return state.zero || state.sign != state.overflow;
    case ZYDIS_MNEMONIC_JNLE: return !state.zero && state.sign == state.overflow;
    case ZYDIS_MNEMONIC_JCXZ: return static_cast<std::uint16_t>(state.count) == 0;
    case ZYDIS_MNEMONIC_JECXZ: return static_cast<std::uint32_t>(state.count) == 0;
    case ZYDIS_MNEMONIC_JRCXZ: return state.count == 0;
    case ZYDIS_MNEMONIC_LOOP: return goes_on;
    case ZYDIS_MNEMONIC_LOOPE: return goes_on && state.zero;
    case ZYDIS_MNEMONIC_LOOPNE: return goes_on && !state.zero;
    // clang-format on
    default:
      return expected_kind(code) == BTS_INSN_BRANCH || expected_kind(code) == BTS_INSN_IRET;
  }
}

void require(bool holds, const char* what, const char* instruction) {
  if (holds) return;
  std::fprintf(stderr, "wrong %s for %s\n", what, instruction);
  std::abort();
}

// Fewer bytes may give no answer, but never another one. The copy lets ASan see an over-read.
void check_prefixes(std::span<const std::uint8_t> bytes, const bts_insn& whole, unsigned bits) {
  for (std::size_t size = 0; size < bytes.size() && size <= BTS_INSN_MAX_LENGTH; ++size) {
    const std::vector<std::uint8_t> copy(bytes.begin(), bytes.begin() + static_cast<long>(size));
    const bts_insn part = bts_insn_classify(copy.data(), size, bits);
    require(part.kind == BTS_INSN_TRUNCATED
                ? size < BTS_INSN_MAX_LENGTH
                : part.kind == whole.kind && part.condition == whole.condition &&
                      part.address_bits == whole.address_bits && part.length == whole.length,
            "answer", "the first bytes of an instruction");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) return 0;
  const mode& in = modes[data[0] % modes.size()];
  const machine_state state(data[1], data[2]);
  const std::span bytes(data + 3, size - 3);
  check_prefixes(bytes, bts_insn_classify(bytes.data(), bytes.size(), in.bits), in.bits);

  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, in.machine, in.stack);
  decoded code{};
  // An invalid instruction may get any kind.
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &code.instruction,
                                         code.operands.data()))) {
    return 0;
  }
  const bts_insn got = bts_insn_classify(bytes.data(), code.instruction.length, in.bits);
  const char* const name = ZydisMnemonicGetString(code.instruction.mnemonic);
  require(got.kind == expected_kind(code), "kind", name);
  require(got.kind != BTS_INSN_LOAD_SS || got.length == code.instruction.length, "length", name);
  require(bts_insn_taken(&got, state.flags(), state.count) == expected_taken(code, state),
          "direction", name);
  return 0;
}
