// SPDX-License-Identifier: MIT
// What the other threads of a process were doing when one of them crashed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <bts/diagnosis.hpp>
#include <bts/export.h>
#include <bts/time.hpp>

namespace bts {

// The other threads run on for a while after a fault. This says how a moment relates to the crash.
enum class bystander_moment : std::uint8_t {
  at_crash,
  at_end,   // Its records from the time of the crash have been overwritten.
  unknown,  // The thread's end, in a trace without time marks.
};

// Only the library makes these, and later versions may add fields at the end.
struct bystander {
  thread_info thread;
  bystander_moment moment = bystander_moment::unknown;
  sequence_number sequence = 0;  // Of the record after the moment.
  // How far the moment may be from the crash: by interpolation or, for `at_end`, at all.
  std::uint64_t distance_ns = 0;
  std::optional<timed_syscall> call;  // The one that it was in at the crash,
  std::uint64_t time_in_call_ns = 0;  // and how long it had been.
  bool has_moved_since = false;       // It took branches after the moment.

  // Only the first few threads have these.
  std::optional<diagnosis> position;
  // The entries of the program's own functions that it last called, each once, the latest first.
  std::vector<const place*> last_called;
};

// The threads of the crashed one's process that were alive then: first those that ran, and then the
// others by how recently they had. The first `detailed` get a position. `code` resolves the whole
// run, and must outlive the result.
BTS_API std::vector<std::shared_ptr<const bystander>> find_bystanders(resolver& code,
                                                                      const diagnosis& crash,
                                                                      std::size_t detailed);

}  // namespace bts
