// SPDX-License-Identifier: MIT
// Restartable sequences that run in the cache.
//
// The store that announces a sequence traps the first time; see rseq_watch. The sequence then gets
// a region of its own, and a descriptor for that, which the region announces in place of the
// program's. So it is the kernel that aborts it, whenever it would have aborted the original. It
// sends the thread to a trap, from which the tracer takes it to the program's abort handler.
#pragma once

#include <cstdint>

#include "sources/translate/layout.hpp"

namespace bts::translate {

// As the program has it.
struct announced_sequence {
  std::uint64_t store = 0;       // The instruction that announces it.
  std::uint64_t descriptor = 0;  // What that stores.
  address_range section;
  std::uint64_t abort_handler = 0;
  std::uint32_t signature = 0;
};

struct sequence_copy {
  announced_sequence original;
  offset abort_trap{};  // The first instruction of its region that ever runs.
  offset start{};       // Of what the kernel protects,
  offset committed{};   // and its end.

  // Whether a thread that has stopped here has lost its sequence.
  [[nodiscard]] bool is_interrupted_at(offset at) const {
    return at == abort_trap || (at >= start && at < committed);
  }
};

}  // namespace bts::translate
