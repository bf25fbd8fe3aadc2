// SPDX-License-Identifier: MIT
// Restartable sequences that run in the cache.
//
// The store that announces a sequence traps the first time; see rseq_watch. The sequence then gets
// a region of its own, and a descriptor for that, which the region announces in place of the
// program's. So it is the kernel that aborts it, whenever it would have aborted the original. It
// sends the thread to a trap, from which the tracer takes it to the program's abort handler.
#pragma once

#include <optional>

#include "sources/traced_thread.hpp"
#include "sources/translate/layout.hpp"
#include "x86/instruction.hpp"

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
  // For such a thread: the point that describes it. The kernel does not tell where it struck, so
  // the copy notes its progress.
  [[nodiscard]] offset point_for(offset at, const control_block& control) const;
  // Once it has its own registers: takes it to the abort handler.
  void abort(traced_thread& thread) const;
};

// The sequence that begins right after `store`, which the stopped thread is about to run, if that
// stores the address of its descriptor.
std::optional<announced_sequence> find_announced_sequence(const traced_thread& thread,
                                                          const instruction& store,
                                                          std::uint32_t signature);

// Takes a copy's descriptor out of a stopped thread's `rseq_cs` field, at `announcement`. The
// kernel would look at it later, when the cache may be gone.
void withdraw_announcement(const traced_thread& thread, control_block& control,
                           std::uint64_t announcement, address_range arena);

}  // namespace bts::translate
