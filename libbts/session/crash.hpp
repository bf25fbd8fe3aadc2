// SPDX-License-Identifier: MIT
#pragma once

#include "sources/traced_thread.hpp"

namespace bts {

// Whether it takes the registers to tell what went wrong: a bad branch target, or a full stack.
bool needs_registers(const siginfo_t& signal, const registers& regs);

// For a thread at its exit stop.
std::shared_ptr<const crash_state> capture_crash(const traced_thread& thread);

}  // namespace bts
