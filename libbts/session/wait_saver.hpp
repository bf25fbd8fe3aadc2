// SPDX-License-Identifier: MIT
// Saves what it takes to tell what a thread waits for, and who holds that.
#pragma once

#include <bts/evidence.hpp>

#include "sources/traced_thread.hpp"
#include "support/proc_files.hpp"

namespace bts {

// Both fill in `stack.call` and `stack.inner_tid`. This one is for a thread that is stopped, with
// the registers that `stack` has,
void save_wait(const traced_thread& thread, saved_stack& stack);
// and this for one that sleeps.
void save_wait(const traced_thread& thread, const blocked_state& blocked, saved_stack& stack);

}  // namespace bts
