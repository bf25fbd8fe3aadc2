// SPDX-License-Identifier: MIT
#include "sources/translate/recovery.hpp"

#include "sources/translate/syscall_gate.hpp"

namespace bts::translate {
namespace {

// Only a lookup table that the program has written over can send a thread out of the cache, and
// it does so in the middle of a lookup.
point stray_point(const registers& regs, const arena& memory, code_cache& cache) {
  cache.reset_tables();
  const bool returning = regs.rsp - memory.address(return_table) <= table_bytes;
  return {offset::none, returning ? stage::returning : stage::searching, 0, 0};
}

// Returns false if the branch had to be undone: one to an address that is not canonical faults
// where it stands.
bool complete_indirect(registers& regs, std::uint64_t target, code_cache& cache,
                       thread_buffer& buffer) {
  raw_record* pending = buffer.pending();
  regs.rip = target;
  if (pending == nullptr) return true;
  if (!is_canonical(target)) {
    if (const auto site = cache.edges().find(pending->edge); site && site->indirect) {
      regs.rip = site->from;
      regs.rsp -= site->stack_change;
      return false;
    }
  }
  pending->target = cache.target_number(target);
  buffer.settle(buffer.control().position + sizeof(raw_record));
  return true;
}

}  // namespace

recovered recover(registers& regs, const arena& memory, code_cache& cache, thread_buffer& buffer,
                  const process_memory& program) {
  const control_block control = buffer.control();
  std::optional<point> located = cache.locate(regs.rip);
  if (located && located->state == stage::asking) {
    regs.rip = memory.address(static_cast<offset>(control.subject));
    regs.r11 = control.position;
    if (located->registers & rcx_spilled) regs.rcx = control.spilled;
    located = cache.locate(regs.rip);
  }
  const point at = located ? *located : stray_point(regs, memory, cache);
  const registers cached = regs;

  regs.rip = at.pc;
  if (!(at.registers & r10_live)) regs.r10 = control.r10;
  if (!(at.registers & r11_live)) regs.r11 = control.r11;
  if ((at.registers & rcx_spilled) || at.state >= stage::returning) regs.rcx = control.spilled;
  if (at.registers & rsi_spilled) regs.rsi = control.spilled;
  if (at.registers & rdi_spilled) regs.rdi = control.spilled;
  if (at.registers & rsp_in_rcx) regs.rsp = cached.rcx;

  if (is_in_gate(at.state)) recover_from_gate(regs, at.state, control);

  std::uint64_t position = control.position;
  std::uint64_t target = at.registers & target_in_subject ? control.subject : cached.r10;
  switch (at.state) {
    case stage::copied:
      regs.rip += cached.rip - memory.address(at.start);
      break;
    case stage::handler_left:
      regs.rip = control.signals.returned_to;
      break;
    case stage::stamping:
      regs.rax = buffer.stamps()->rax;
      regs.rcx = buffer.stamps()->rcx;
      regs.rdx = buffer.stamps()->rdx;
      break;
    case stage::calling:
      (void)program.write_value(regs.rsp, cached.r10);
      [[fallthrough]];
    case stage::advancing:
      position = cached.r11 + sizeof(raw_record);
      break;
    case stage::advanced:
      position = cached.r11;
      break;
    case stage::returning:
      regs.rsp = cached.rcx + 8;
      target = program.read_value<std::uint64_t>(cached.rcx).value_or(~std::uint64_t{0} >> 1);
      break;
    case stage::calling_indirectly:
      (void)program.write_value(regs.rsp, at.pc);
      break;
    default:
      break;
  }
  buffer.settle(position);
  if (at.state == stage::before)
    return {at.state, false, cached.rip != memory.address(at.start), at.start};
  if (at.state < stage::returning) return {.state = at.state, .at = at.start};
  if (complete_indirect(regs, target, cache, buffer)) return {at.state};
  return {stage::before, true};
}

}  // namespace bts::translate
