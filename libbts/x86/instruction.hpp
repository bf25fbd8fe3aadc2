// SPDX-License-Identifier: MIT
// What an instruction means to control flow.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <Zydis/Zydis.h>

#include <bts/event.hpp>

#include "x86/registers.hpp"

namespace bts {

inline constexpr std::size_t max_instruction_length = 15;

// `int3`, which is one byte long, and leaves the program counter behind itself.
inline constexpr std::uint8_t breakpoint_opcode = 0xcc;

enum class flow : std::uint8_t {
  straight,
  branch,       // See instruction::kind. Far transfers and iret count as indirect or as returns.
  system_call,  // syscall, sysenter, int 0x80.
  trap,         // int3, int1 and other software interrupts.
};

struct instruction {
  std::uint64_t address = 0;
  flow effect = flow::straight;
  branch_kind kind = branch_kind::unknown;
  std::uint64_t target = 0;  // Of a direct branch.
  ZydisDecodedInstruction zydis;
  ZydisDecoderContext context;

  [[nodiscard]] std::uint64_t next() const { return address + zydis.length; }
  [[nodiscard]] bool repeats() const;
  [[nodiscard]] bool is_far() const;
  [[nodiscard]] bool has_fixed_target() const { return zydis.raw.imm[0].is_relative; }
  [[nodiscard]] std::uint8_t length() const { return zydis.length; }
  [[nodiscard]] bool has_memory_operand() const;
  [[nodiscard]] bool always_faults() const;
  // A no-op of the kind that compilers align code with.
  [[nodiscard]] bool is_padding() const {
    return zydis.mnemonic == ZYDIS_MNEMONIC_NOP && zydis.length > 1;
  }
  // The processor raises no single-step trap between a load of SS and the next instruction.
  [[nodiscard]] bool delays_trap() const;
  // pushf, which shows the program the trap flag; popf and iret, which let it set that.
  [[nodiscard]] bool pushes_flags() const;
  [[nodiscard]] bool loads_flags() const;
};

struct operand_list {
  ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
  std::size_t count = 0;
  [[nodiscard]] const ZydisDecodedOperand* begin() const { return items; }
  [[nodiscard]] const ZydisDecodedOperand* end() const { return items + count; }
};

// False if `code` does not begin with a whole, valid instruction.
bool decode(std::span<const std::uint8_t> code, std::uint64_t address, bool is_32_bit,
            instruction& out);

// The implicit ones too.
operand_list decode_operands(const instruction& decoded);

// Whether two bytes end in an instruction that raises the breakpoint trap: `int3`, or `int 3`.
constexpr bool ends_in_breakpoint(std::uint8_t before_last, std::uint8_t last) {
  return last == breakpoint_opcode || (before_last == 0xcd && last == 3);
}

// Whether a branch is taken when it starts from these registers.
bool is_taken(const instruction& branch, const registers& regs);

// Where a return or an indirect branch that starts from these registers finds its target.
struct target_source {
  bool is_in_memory = false;
  std::uint64_t value = 0;  // The target itself, or its address.
};

target_source source_of_target(const instruction& branch, const registers& regs);

}  // namespace bts
