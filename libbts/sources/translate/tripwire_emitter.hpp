// SPDX-License-Identifier: MIT
// Times calls in translated code, as call_timer does in the tracer.
//
// The code borrows the call gate's frame and its first stages, so a thread that stops within it is
// put back before the instruction, and the tracer does the same again. That is also how it calls
// the tracer: for a return address that has no tripwire yet, a full bucket, or a slow call.
#pragma once

#include "sources/translate/assembler.hpp"
#include "sources/tripwires.hpp"

namespace bts::translate {

// A region has one tripwire at most.
inline constexpr std::size_t most_tripwire_bytes = 768;

// Comes before the translation of the instruction, with r11 the pointer. Clobbers r10.
void emit_tripwire(assembler& out, const inline_tripwire& wire);

}  // namespace bts::translate
