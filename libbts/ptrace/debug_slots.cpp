// SPDX-License-Identifier: MIT
#include "ptrace/debug_slots.hpp"

#include "x86/debug_registers.hpp"

namespace bts::emulation {

std::uint64_t debug_slots::read(std::uint64_t offset) const {
  std::uint64_t value = 0;
  (void)thread_.task.request(PTRACE_PEEKUSER, offset, &value, "read a debug register of");
  return value;
}

// Another thread may have the same breakpoint, so it stays in the space for as long as there is
// one. That only costs a step at each pass.
void debug_slots::update() {
  if (std::exchange(is_current_, true)) return;
  address_space& space = *thread_.space;
  if (space.threads.size() == 1) (void)space.breakpoints.remove_all();
  const std::uint64_t control = read(watch_control_offset);
  is_any_used_ = false;
  for (std::size_t slot = 0; slot < watch_slot_count; ++slot) {
    if (!is_slot_enabled(control, slot)) continue;
    is_any_used_ = true;
    if (!watches_instruction(control, slot)) continue;
    const std::uint64_t address = read(debug_register_offset(slot));
    // Its code may not be mapped yet.
    if (!space.breakpoints.add(address)) is_current_ = false;
    if (space.extension) space.extension->breakpoint_added(address);
  }
}

bool debug_slots::show_only_watchpoint() {
  const std::uint64_t status = is_any_used_ ? read(watch_status_offset) : 0;
  if (!(status & watch_hit_bits)) return false;
  tracee& task = thread_.task;
  siginfo_t info = task.signal_info();
  info.si_code = TRAP_HWBKPT;
  (void)task.set_signal_info(info);
  (void)task.request(PTRACE_POKEUSER, watch_status_offset, status & ~single_step_bit,
                     "set a debug register of");
  return true;
}

}  // namespace bts::emulation
