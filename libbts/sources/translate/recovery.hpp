// SPDX-License-Identifier: MIT
#pragma once

#include "sources/translate/code_cache.hpp"
#include "sources/translate/thread_buffer.hpp"

namespace bts::translate {

struct recovered {
  stage state = stage::before;  // Where in the cache the thread was.
  bool must_step = false;       // The next instruction has to run natively, to fault.
  bool undone = false;          // Part of the next instruction had run, such as a branch's load.
  offset at{};                  // Of its point, unless that was in a lookup.
};

// Turns the registers of a thread that stopped in the cache into the program's own, but for the
// GS base. A branch that was under way is completed and counted, or undone.
recovered recover(registers& regs, const arena& memory, code_cache& cache, thread_buffer& buffer,
                  const process_memory& program);

}  // namespace bts::translate
