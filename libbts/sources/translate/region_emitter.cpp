// SPDX-License-Identifier: MIT
#include "sources/translate/region_emitter.hpp"

#include "sources/translate/tripwire_emitter.hpp"

namespace bts::translate {
namespace {

using treatment = planned_instruction::treatment;

// Processors fuse these with a conditional jump that follows at once.
bool may_fuse(const instruction& decoded) {
  switch (decoded.zydis.mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_INC:
      return !relocator::may_use_taken_registers(decoded);
    default:
      return false;
  }
}

std::int32_t stack_change(const instruction& decoded) {
  if (decoded.kind == branch_kind::indirect_call) return -8;
  if (decoded.kind != branch_kind::ret) return 0;
  return 8 + static_cast<std::int32_t>(decoded.zydis.raw.imm[0].value.u & 0xffff);
}

offset entry_of(const planned_instruction& planned, way by) {
  return by == way::call ? planned.call_entry : by == way::jump ? planned.jump_entry : planned.body;
}

stage stage_at(way by) {
  return by == way::call ? stage::calling : by == way::jump ? stage::advancing : stage::before;
}

}  // namespace

void region_emitter::emit(const region_plan& plan, bool can_change, std::uint64_t landing_root) {
  plan_ = &plan;
  can_change_ = can_change;
  const auto& instructions = plan.instructions();
  change_guard changes(out_, plain_);
  rseq_watch sequences(out_, plain_, plan.has_rseq_signature());
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    planned_instruction& planned = *instructions[i];
    const std::uint64_t pc = planned.decoded.address;
    if (inflow_pc_ != pc) flow_out();
    if (pc == landing_root && inflow_ != inflow::landing) {
      flow_out();
      emit_landing(pc, offset::none, 0);
    }
    emit_entries(planned);
    if (can_change) changes.emit(std::span(instructions).subspan(i));
    if (plan.tripwire() && plan.tripwire()->address == pc) {
      emit_tripwire(out_, *plan.tripwire());
      plain_.r10_clobbered();
    }
    if (planned.how == treatment::translate) sequences.emit(planned);
    emit_instruction(planned, i + 1 < instructions.size() ? instructions[i + 1] : nullptr);
  }
  flow_out();
  emit_tail();
}

void region_emitter::emit_adapter(std::uint64_t target, std::optional<way> by) {
  inflow_ = by == way::jump ? inflow::straight : inflow::landing;
  inflow_pc_ = target;
  if (!by) emit_landing(target, offset::none, 0);
  if (by == way::call) emit_call_entry(target);
  if (by == way::jump) emit_jump_entry(target);
  flow_out();
  emit_tail();
}

void region_emitter::emit_call_entry(std::uint64_t pc) {
  out_.mark(stage::calling, pc);
  out_.emit({0x4c, 0x89, 0x14, 0x24});
}

void region_emitter::emit_jump_entry(std::uint64_t pc) {
  out_.mark(stage::advancing, pc);
  out_.emit({0x4d, 0x8d, 0x5b, sizeof(raw_record)});
  out_.mark(stage::advanced, pc);
  out_.store(offsetof(control_block, position), reg::r11);
}

//   call:  mov [rsp], r10
//   jump:  lea r11, [r11 + 8]
//          mov gs:[position], r11
//   body:
// Code that comes from above passes what is not meant for it as the operand of a no-op, or of a
// move to r10.
void region_emitter::emit_entries(planned_instruction& planned) {
  if (!planned.has_entry()) return;
  const std::uint64_t pc = planned.decoded.address;
  if (inflow_ == inflow::straight) {
    out_.mark(stage::before, pc);
    plain_.restore_pointer();
    if (planned.called) {
      out_.emit({0x49, 0xba});
    } else if (planned.jumped_to) {
      out_.emit({0x0f, 0x1f, 0x80});
    }
  } else if (inflow_ == inflow::landing && planned.called) {
    out_.mark(stage::advancing, pc);
    out_.emit({0x0f, 0x1f, 0x80});
  }
  planned.call_entry = planned.jump_entry = offset::none;
  if (planned.called) {
    planned.call_entry = out_.here();
    emit_call_entry(pc);
  }
  if (planned.called || planned.jumped_to) {
    planned.jump_entry = out_.here();
    emit_jump_entry(pc);
  }
  planned.body = out_.here();
  plain_.start_block();
}

void region_emitter::emit_instruction(const planned_instruction& planned,
                                      const planned_instruction* following) {
  const instruction& decoded = planned.decoded;
  inflow_ = inflow::none;
  if (planned.how != treatment::translate) {
    out_.trap(planned.how == treatment::breakpoint ? stage::breakpoint : stage::native,
              decoded.address);
    return;
  }
  if (planned.goes_on()) inflow_ = inflow::straight;
  inflow_pc_ = decoded.next();
  if (decoded.effect == flow::branch) {
    emit_branch(planned);
  } else if (decoded.effect == flow::system_call) {
    routines_.gate.emit_call(out_, decoded.address);
    plain_.start_block();
  } else {
    record_hoisted_ = following != nullptr && following->how == treatment::translate &&
                      following->decoded.kind == branch_kind::conditional &&
                      following->decoded.address == decoded.next() && !following->has_entry() &&
                      may_fuse(decoded);
    if (record_hoisted_) {
      out_.mark(stage::before, decoded.address);
      emit_record(following->decoded);
    }
    plain_.emit(planned);
  }
}

// Writing both halves makes all records of a direct branch alike.
//     mov qword [r11], edge
void region_emitter::emit_record(const instruction& decoded) {
  const bool indirect = !decoded.zydis.raw.imm[0].is_relative;
  plain_.restore_pointer();
  out_.emit({0x49, 0xc7, 0x03});
  out_.number(store_.edges().add(
      {decoded.address, decoded.target, stack_change(decoded), decoded.kind, indirect}));
}

void region_emitter::emit_branch(const planned_instruction& planned) {
  const instruction& decoded = planned.decoded;
  out_.mark(stage::before, decoded.address);
  switch (decoded.kind) {
    case branch_kind::conditional:
      emit_conditional(decoded);
      break;
    case branch_kind::jump:
      emit_record(decoded);
      emit_link({0xe9}, way::jump, decoded.target);
      break;
    case branch_kind::call:
    case branch_kind::indirect_call:
      emit_call(planned);
      break;
    default:
      emit_indirect(planned);
  }
}

void region_emitter::emit_conditional(const instruction& decoded) {
  if (!std::exchange(record_hoisted_, false)) emit_record(decoded);
  const std::uint8_t opcode = decoded.zydis.opcode;
  if ((opcode & 0xf0) != 0xe0) {
    emit_link({0x0f, static_cast<std::uint8_t>(0x80 | (opcode & 0xf))}, way::jump, decoded.target);
    return;
  }
  // Loops and jrcxz have only a short form:
  //         loop 1f
  //         jmp 2f
  //     1:  jmp target
  //     2:
  if (decoded.zydis.address_width == 32) out_.emit({0x67});
  out_.emit({opcode, 2});
  out_.mark(stage::before, decoded.next());
  out_.emit({0xeb, 0});
  const offset skipped = out_.here();
  out_.mark(stage::advancing, decoded.target);
  emit_link({0xe9}, way::jump, decoded.target);
  out_.rewrite_byte(skipped - 1, static_cast<std::uint8_t>(out_.here() - skipped));
}

// A real `call` pushes the address of the landing, which the processor remembers for the return.
// The callee's entry, or a thunk, replaces it with the program's return address at once.
void region_emitter::emit_call(const planned_instruction& planned) {
  const instruction& decoded = planned.decoded;
  plain_.restore_pointer();
  plain_.start_block();
  const offset call_site = out_.here();
  if (routines_.stamps_calls) emit_stamp(out_, decoded.address);
  if (decoded.kind == branch_kind::call) {
    emit_record(decoded);
    out_.set_address(reg::r10, decoded.next());
    emit_link({0xe8}, way::call, decoded.target);
  } else {
    plain_.emit_operand(planned, false);
    emit_record(decoded);
    out_.store(offsetof(control_block, spilled), reg::rcx);
    thunks_.push_back({out_.branch({0xe8}), decoded.next()});
  }
  emit_landing(decoded.next(), can_change_ ? offset::none : call_site, decoded.address);
}

void region_emitter::emit_indirect(const planned_instruction& planned) {
  const instruction& decoded = planned.decoded;
  const bool returns = decoded.kind == branch_kind::ret;
  if (returns && routines_.stamps_calls) {
    plain_.restore_pointer();
    emit_stamp(out_, decoded.address);
  }
  if (!returns) plain_.emit_operand(planned, false);
  emit_record(decoded);
  out_.store(offsetof(control_block, spilled), reg::rcx);
  if (returns && stack_change(decoded) == 8) {
    routines_.lookup.emit_return(out_, decoded.address);
    return;
  }
  if (returns) {
    out_.emit({0x4c, 0x8b, 0x14, 0x24});  // mov r10, [rsp]
    out_.emit({0x48, 0x8d, 0xa4, 0x24});  // lea rsp, [rsp + change]
    out_.number(stack_change(decoded));
  }
  routines_.lookup.emit_jump(out_);
}

void region_emitter::emit_landing(std::uint64_t target, offset call_site, std::uint64_t call_pc) {
  result_.landings.push_back({target, out_.here(), call_site, call_pc});
  routines_.lookup.emit_landing(out_, target, store_.target_number(target));
  plain_.start_block();
  inflow_ = inflow::landing;
  inflow_pc_ = target;
}

void region_emitter::emit_link(std::initializer_list<std::uint8_t> opcode, way by,
                               std::uint64_t target) {
  if (plan_ != nullptr && plan_->find(target) != nullptr) {
    inner_links_.push_back({out_.branch(opcode), by, target});
    return;
  }
  // It will be patched while threads run, so no fetch may see half of the displacement.
  constexpr std::size_t fetch_block = 16;
  const std::size_t spare = fetch_block - bytes_before(out_.here() + opcode.size()) % fetch_block;
  if (spare == 1) out_.emit({0x90});
  if (spare == 2) out_.emit({0x66, 0x90});
  if (spare == 3) out_.emit({0x0f, 0x1f, 0x00});
  result_.links.push_back({out_.branch(opcode), by, target});
}

// Jumps to where control was about to fall, since that is not what comes next.
void region_emitter::flow_out() {
  if (inflow_ == inflow::none) return;
  const way by = inflow_ == inflow::landing ? way::jump : way::body;
  out_.mark(stage_at(by), inflow_pc_);
  plain_.restore_pointer();
  emit_link({0xe9}, by, inflow_pc_);
  inflow_ = inflow::none;
}

void region_emitter::emit_tail() {
  for (const thunk& call : thunks_) {
    out_.point_here(call.site);
    out_.mark(stage::calling_indirectly, call.return_address);
    out_.set_address(reg::rcx, call.return_address);
    out_.emit({0x48, 0x89, 0x0c, 0x24});  // mov [rsp], rcx
    routines_.lookup.emit_jump(out_);
  }
  for (const link& inner : inner_links_) {
    out_.point_to(inner.site, entry_of(*plan_->find(inner.target), inner.by));
  }
  for (const link& outer : result_.links) {
    out_.point_here(outer.site);
    out_.mark(stage_at(outer.by), outer.target);
    routines_.mail.emit_link_stub(out_);
  }
}

}  // namespace bts::translate
