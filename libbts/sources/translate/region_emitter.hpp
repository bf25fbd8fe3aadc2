// SPDX-License-Identifier: MIT
#pragma once

#include "sources/translate/call_stamp.hpp"
#include "sources/translate/guards.hpp"
#include "sources/translate/region_store.hpp"
#include "sources/translate/relocator.hpp"

namespace bts::translate {

// No instruction's translation is longer, with its entries, checks, landing, node and stubs.
inline constexpr std::size_t most_bytes_per_instruction = 416 + most_stamp_bytes;

// Writes the translation of a region, in the order of the original and with the same branches.
//
// A branch writes its record before it is known to be taken. The entry at its target then makes
// the record count, so a taken branch costs no extra jump.
class region_emitter {
 public:
  region_emitter(assembler& out, const fixed_routines& routines, region_store& store,
                 emitted_region& result)
      : out_(out), routines_(routines), store_(store), result_(result), plain_(out) {}

  // `landing_root`: if not 0, the address of an instruction to give a landing.
  void emit(const region_plan& plan, bool can_change, std::uint64_t landing_root);
  // A way in that an address was translated without; a landing, if none is named.
  void emit_adapter(std::uint64_t target, std::optional<way> by);

 private:
  friend class sequence_emitter;

  // How control can reach the code that is emitted next.
  enum class inflow { none, straight, landing };
  struct thunk {
    offset site;
    std::uint64_t return_address;
  };

  void emit_entries(planned_instruction& planned);
  void emit_call_entry(std::uint64_t pc);
  void emit_jump_entry(std::uint64_t pc);
  void emit_instruction(const planned_instruction& planned, const planned_instruction* following);
  void emit_branch(const planned_instruction& planned);
  void emit_conditional(const instruction& decoded);
  void emit_call(const planned_instruction& planned);
  void emit_indirect(const planned_instruction& planned);
  void emit_record(const instruction& decoded);
  void emit_landing(std::uint64_t target, offset call_site, std::uint64_t call_pc);
  void emit_link(std::initializer_list<std::uint8_t> opcode, way by, std::uint64_t target);
  void flow_out();
  void emit_tail();

  assembler& out_;
  const fixed_routines& routines_;
  region_store& store_;
  emitted_region& result_;
  relocator plain_;
  const region_plan* plan_ = nullptr;
  bool can_change_ = false;

  inflow inflow_ = inflow::none;
  std::uint64_t inflow_pc_ = 0;
  bool record_hoisted_ = false;
  std::vector<link> inner_links_;
  std::vector<thunk> thunks_;
};

}  // namespace bts::translate
