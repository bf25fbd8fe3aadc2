// SPDX-License-Identifier: MIT
#pragma once

#include "sources/translate/assembler.hpp"
#include "sources/translate/region_plan.hpp"

namespace bts::translate {

// Emits instructions that are no branches, and keeps track of whose values r10 and r11 hold.
//
// The control block is brought up to date right after an instruction writes either, so at every
// other point the registers can simply be dropped.
class relocator {
 public:
  explicit relocator(assembler& out) : out_(out) {}

  void emit(const planned_instruction& planned);
  // `mov r10, operand` or `lea r10, operand`, for the instruction's ModRM operand.
  void emit_operand(const planned_instruction& planned, bool address_only);

  // Gives r11 back to the buffer. Emits at a `before` point.
  void restore_pointer();
  void r10_clobbered() { r10_loaded_ = false; }
  // Control can come from elsewhere, with r11 the pointer and r10 scratch.
  void start_block() { r10_loaded_ = r11_loaded_ = false; }

  // Cheap, and may say yes wrongly.
  static bool may_use_taken_registers(const instruction& decoded);

 private:
  struct usage {
    bool used = false;
    bool read = false;
    bool written = false;
  };
  struct usages {
    usage r10;
    usage r11;
    usage rsi;
  };

  static usages usages_of(const instruction& decoded);
  void load_inputs(const usages& uses);
  void store_outputs(const usages& uses, std::uint64_t next, std::uint8_t spilled);
  std::uint8_t emit_relative(const planned_instruction& planned, const usages& uses);
  void emit_from_gs(const planned_instruction& planned);
  void emit_rebased(const planned_instruction& planned, std::optional<reg> base,
                    std::int32_t displacement);

  assembler& out_;
  bool r10_loaded_ = false;
  bool r11_loaded_ = false;
};

// Whether the instruction has an operand in the program's GS segment that emit() can deal with.
bool can_rebase_from_gs(const instruction& decoded);
bool is_rip_relative(const instruction& decoded);
// For an instruction with 64-bit addresses.
std::uint64_t rip_relative_address(const instruction& decoded);

}  // namespace bts::translate
