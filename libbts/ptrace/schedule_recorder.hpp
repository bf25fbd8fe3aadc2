// SPDX-License-Identifier: MIT
#pragma once

#include "sources/source.hpp"

namespace bts::emulation {

// Records only when a thread gets and leaves a CPU. The thread runs its own code at full speed, and
// stops at each system call.
std::shared_ptr<recorder> start_schedule_recorder(traced_thread& thread);

}  // namespace bts::emulation
