// SPDX-License-Identifier: MIT
#pragma once

#include <string>

namespace bts::testing {

// The assembly source of a program that ends, and does the same in every run. It uses every
// register, every kind of near branch, RIP-relative operands, faults and system calls. SIGUSR1
// has a handler, between the labels `handlers` and `handlers_end`, that changes nothing.
std::string random_program(unsigned seed);

// The same for a program that runs one restartable sequence for ever, each time from the label
// `ready` on and with the same registers. Its abort handler is at `aborted`.
std::string random_sequence_program(unsigned seed);

}  // namespace bts::testing
