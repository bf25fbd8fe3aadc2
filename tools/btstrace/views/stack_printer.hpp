// SPDX-License-Identifier: MIT
#pragma once

#include <bts/call_stack.hpp>

#include "views/output.hpp"

namespace bts::tool {

// Innermost first, with inlined calls spelled out and recursion folded. `position` is where the
// thread stood just before record `now`. An inferred frame with a call site stands for the target
// of a stray return.
void print_stack(resolver& code, thread_id thread, sequence_number now, call_stack stack,
                 const place& position, output& out);

}  // namespace bts::tool
