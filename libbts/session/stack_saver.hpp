// SPDX-License-Identifier: MIT
// Saves what an unwinder will need of a thread's stack, and none of the program's data.
#pragma once

#include <bts/evidence.hpp>

#include "sources/traced_thread.hpp"

namespace bts {

// Fills in `stack.words` from the registers that `stack` has. The thread must not run meanwhile.
void save_stack_words(const traced_thread& thread, saved_stack& stack);

}  // namespace bts
