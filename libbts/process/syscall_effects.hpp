// SPDX-License-Identifier: MIT
// What a system call may do that tracing has to follow: to code, to threads and to files.
#pragma once

#include <array>
#include <cstdint>

#include "process/memory.hpp"
#include "support/address_range.hpp"
#include "x86/system_call.hpp"

namespace bts {

// At the stop on the way into a call.
system_call read_call_entry(const tracee& thread, const process_memory& memory);

// The mapped memory that a call may unmap, replace, discard or protect differently.
std::array<address_range, 2> ranges_touched(const system_call& call);
// What a successful call has mapped or protected anew.
address_range range_made(const system_call& call, std::uint64_t returned);
// Whether it changes no mapping outside the first of those, or outside what it has made.
bool changes_one_range(const system_call& call);
// Whether the call may make memory executable that was not.
bool may_add_code(const system_call& call);
// Whether the descriptor that it returns may be one that can be written to.
bool may_open_for_writing(const system_call& call);

// The handler is the first field of the kernel's sigaction, and SIG_IGN is 1.
inline constexpr std::uint32_t ignoring_handler = 1;
// Whether the call is a sigaction that sets that handler.
bool asks_to_ignore(const system_call& call, const process_memory& memory);

bool replaces_program(const system_call& call);
bool creates_task(const system_call& call);
// The flags of clone or clone3, or the equivalent for fork and vfork.
std::uint64_t clone_flags(const system_call& call, const process_memory& memory);

}  // namespace bts
