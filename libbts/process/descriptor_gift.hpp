// SPDX-License-Identifier: MIT
#pragma once

#include "process/injector.hpp"

namespace bts {

// Gives a stopped process a copy of one of our descriptors, through a pair of sockets that it makes
// and closes again. Unlike a path under /proc, that works for any user and in any namespace.
// Returns the number of the copy, which closes on exec.
result<std::uint64_t> give_descriptor(pid_t pid, injector& calls, const process_memory& memory,
                                      int descriptor);

}  // namespace bts
