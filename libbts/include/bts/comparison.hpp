// SPDX-License-Identifier: MIT
// Where two runs parted ways. docs/diff.md says what counts as a difference.
//
// Only the library makes these structures, and later versions may add fields at the ends of
// `comparison` and `thread_pair`. Their arrays of two are for the first run and the second.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class parting_kind : std::uint8_t {
  none,            // They took the same path.
  one_branched,    // At one instruction, one took the branch and the other went straight on.
  other_target,    // Both took one indirect branch, to different places.
  other_entry,     // They came back at different places, from the runtime or for a signal.
  one_ended,       // The path of one is over, and the other goes on.
  nothing_shared,  // A ring has wrapped, and what it holds is nowhere in the other.
  no_counterpart,  // Only one of the runs has the thread.
};

// What one thread did at the point where the two parted.
struct parting_side {
  sequence_number sequence = 0;  // The stack just before this record is the one at that point.
  const place* at = nullptr;     // Null if its path was over.
  const place* to = nullptr;     // Null unless it took a branch there.
};

struct thread_pair {
  std::array<std::optional<thread_info>, 2> threads;
  parting_kind kind = parting_kind::none;
  std::array<parting_side, 2> sides;
  std::uint64_t shared_branches = 0;  // Of those that count, up to that point.
  // A ring had wrapped, so the comparison began where the paths fit best. They may have parted
  // before that.
  bool was_aligned = false;
  bool has_gaps = false;  // Records are missing, which may be all that sets the two apart.
};

struct comparison {
  // Those of the first run in its order, and then the rest.
  std::vector<std::unique_ptr<const thread_pair>> pairs;
  // The functions that only one run reached, in the order in which it did.
  std::array<std::vector<const function_info*>, 2> only_in;
  // The names of the files of which the runs had different builds. Changed code is a difference.
  std::vector<std::string> rebuilt_files;
};

// Places and functions last as long as their resolvers. Takes 4 bytes for each branch that counts.
BTS_API std::unique_ptr<const comparison> compare_runs(resolver& first, resolver& second);

}  // namespace bts
