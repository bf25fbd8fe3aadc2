// SPDX-License-Identifier: MIT
#pragma once

#include "sources/translate/arena.hpp"

namespace bts::translate {

// What the call gate does with a system call of some number. "Stops" means that it brings the call
// to the tracer, which has the thread make it natively, under PTRACE_SYSCALL.
enum class syscall_rule : std::uint8_t {
  stop,
  pass,
  write,  // Its output may have to be logged.
  // The gate makes the call, and then stops: once, where a call made natively stops three times.
  report,
  set_base,  // That for ARCH_SET_FS. Otherwise it stops.
  // These stop if their range overlaps code or the arena. If not, and they may make code, they
  // are reported.
  map,
  protect,
  remap,
  touch_range,
  // After these, the gate looks at the file. It stops if that may be a way to change code.
  open,     // Unless the flags in the second argument say that it is only read.
  open_at,  // The same, with the third.
  open_any,
  leave_handler,  // See signal_gate.hpp.
  set_action,     // Stops for the tracer's own signals, and for all while any takes a detour.
  set_mask,       // Never really blocks those, but remembers that the program has.
  set_limit,      // Stops if it sets the limit on the address space.
  set_limit_of,
  trace,  // Stops if it asks to become a tracer, which may fail because of us.
  // These stop if they use the signal mask while that hides one of the tracer's signals: always,
  // or if their fourth or fifth argument is not null.
  use_mask,
  use_mask_in_fourth,
  use_mask_in_fifth,
};

syscall_rule usual_rule(long number);

// Keeps the syscall_tables of an arena up to date. Threads read them meanwhile, so an entry is
// complete before it counts, and only ever changes so that more calls stop, or so that fewer
// needless ones do.
class syscall_rules {
 public:
  explicit syscall_rules(const arena& memory);

  // Stops the calls that a filter may kill for, since they would dump core with the thread in the
  // cache, and those whose treatment in the gate takes for granted what the filter may forbid.
  void obey(const syscall_policy& policy);

  void guard(address_range code, const file_identity& file);
  // `code` tells what is left.
  void stop_guarding(address_range gone, const code_tracker& code);

 private:
  void guard_range(address_range code);
  void guard_inode(std::uint64_t inode);

  syscall_tables& tables_;
};

// For a call that the gate has stopped: `pass` or `report` if it can be made from the cache after
// all, and otherwise `stop`.
syscall_rule rule_on_second_look(const system_call& call, const traced_thread& thread);
// Whether the session has to hear of a call that the gate has made.
bool is_reported(const system_call& call);

// The limit that a call sets on the address space of the thread's own process, if it does.
std::optional<std::uint64_t> address_space_limit_set_by(const system_call& call,
                                                        const traced_thread& thread);

}  // namespace bts::translate
