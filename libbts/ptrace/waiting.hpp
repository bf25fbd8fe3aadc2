// SPDX-License-Identifier: MIT
// The tracer's waits, during which driven threads are served.
#pragma once

#include <poll.h>

#include <span>

#include "ptrace/kernel_calls.hpp"

namespace bts::emulation {

// As the system call waitid, but with none of our stops.
long wait_for_child(const wait_target& target, child_report& found);
// As poll.
long wait_for_descriptors(std::span<pollfd> descriptors, int timeout_ms);

}  // namespace bts::emulation
