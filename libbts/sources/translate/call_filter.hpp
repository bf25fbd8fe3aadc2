// SPDX-License-Identifier: MIT
// Which system calls translated code makes by itself, and which it brings to the tracer.
#pragma once

#include "sources/translate/assembler.hpp"

namespace bts::translate {

enum class call_filter : std::uint8_t {
  usual,
  // For a thread whose real signal mask differs from the program's: also stops the calls that
  // use the mask.
  masked,
  everything,
};

void write_call_filters(const arena& memory);
// Such a call dumps core with no further stop, so the thread must not be in the cache.
void stop_fatal_calls(const arena& memory, const call_policy& policy);
std::uint64_t filter_address(const arena& memory, call_filter filter);

// Replaces a `syscall`. Needs the program's r10 and r11 in the control block, and leaves them
// loaded.
void emit_system_call(assembler& out, std::uint64_t pc, std::uint64_t next);

// Whether a call that the filter has stopped can be made from the cache after all.
bool is_harmless(const system_call& call, const traced_thread& thread);

}  // namespace bts::translate
