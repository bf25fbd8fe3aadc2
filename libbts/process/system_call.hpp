// SPDX-License-Identifier: MIT
// The system calls of a traced thread.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "process/memory.hpp"
#include "process/tracee.hpp"
#include "support/address_range.hpp"

namespace bts {

struct system_call {
  // The x86-64 number. 32-bit calls that matter to tracing are given that of their counterpart,
  // and all others -1.
  long number = -1;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t address = 0;  // Of the instruction after it.
  bool is_32_bit = false;
};

// At a system call stop: the call, or nothing if this is its exit.
result<std::optional<system_call>> read_call_entry(const tracee& thread);

// The call that a `syscall` instruction at the program counter would make.
system_call call_about_to_run(const registers& regs);

// The mapped memory that a call may unmap, replace, discard or protect differently.
std::array<address_range, 2> ranges_touched(const system_call& call);

// Whether the call may make memory executable that was not.
bool may_add_code(const system_call& call);

bool creates_task(const system_call& call);

// The flags of clone or clone3, or the equivalent for fork and vfork.
std::uint64_t clone_flags(const system_call& call, const process_memory& memory);

// Whether the kernel will run the thread's last call again, unless a handler intervenes.
bool will_restart(const registers& regs);

// Some calls fail with EINTR whenever the thread is woken, even if only for the tracer or for a
// signal that it ignores. Makes such a failure depend on a handler running, as it would untraced.
// Returns whether it changed anything.
bool restart_unless_handled(tracee& thread);

}  // namespace bts
