// SPDX-License-Identifier: MIT
#pragma once

#include "sources/translate/region_emitter.hpp"
#include "sources/translate/sequence_copy.hpp"

namespace bts::translate {

// Writes the region of a restartable sequence; see sequence_copy.hpp.
//
// The kernel may send the thread to the abort trap from anywhere in it. So before each step, the
// copy stores in the control block which point describes the thread until the next step. That
// holds both before and after the program's instruction, which is why the place of an abort may be
// one instruction early.
class sequence_emitter {
 public:
  // `plan` begins with the store, and holds all of the section that can be reached from there.
  sequence_emitter(region_emitter& general, cache_view memory, const region_plan& plan,
                   const announced_sequence& original)
      : general_(general), out_(general.out_), memory_(memory), plan_(plan), copy_{original} {}

  // Whether the sequence has only what a copy can hold. Emits nothing.
  [[nodiscard]] bool is_possible() const;
  // Also fills in the descriptor, whose room the caller has set aside.
  sequence_copy emit(offset descriptor);

 private:
  // What the translation of an instruction does besides.
  struct detail {
    std::uint8_t displaced_registers = 0;
    std::uint32_t bytes_after = 0;  // Of the code that puts those back.
  };

  [[nodiscard]] detail try_out(const planned_instruction& planned) const;
  void emit_check(const planned_instruction& store);
  void emit_announcement(const planned_instruction& store, offset descriptor);
  void emit_entry(planned_instruction& planned, bool is_fallen_into);
  void emit_instruction(const planned_instruction& planned);
  void note_progress(offset point);
  void mark_progress(stage state, std::uint64_t pc, std::uint8_t registers = 0);

  region_emitter& general_;
  assembler& out_;
  cache_view memory_;
  const region_plan& plan_;
  sequence_copy copy_;
};

}  // namespace bts::translate
