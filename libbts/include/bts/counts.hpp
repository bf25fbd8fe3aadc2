// SPDX-License-Identifier: MIT
// Exact execution counts. Memory grows with the code that ran, not with the length of the trace.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

struct edge_count {
  const place* from = nullptr;
  const place* to = nullptr;
  branch_kind kind = branch_kind::unknown;
  std::uint64_t count = 0;
};

// A straight line of execution.
struct range_count {
  const place* first = nullptr;
  // The branch that ended it. If an event did: the first instruction that did not run.
  const place* last = nullptr;
  bool ends_in_branch = true;
  std::uint64_t count = 0;
  // One of the times that it ran.
  thread_id thread{};
  sequence_number sequence = 0;
};

// In the order of their first appearance. Code that was mapped more than once, or by several
// processes, has entries for each time: add them up by module and ELF address.
struct execution_counts {
  std::vector<edge_count> edges;
  std::vector<range_count> ranges;
  std::uint64_t branches = 0;
  std::uint64_t gaps = 0;  // Gap records that stand for lost branches.
};

// Adds up all the records of `threads`. The places last as long as `code`.
BTS_API execution_counts count_execution(resolver& code, std::span<const thread_id> threads);

// The same, but what a file's code does again in another mapping or process is added to the entry
// from the first time. So memory does not grow with the number of runs. The addresses in places
// tell nothing of the later times, and entries must still be added up by module and ELF address.
BTS_API execution_counts count_execution_by_file(resolver& code,
                                                 std::span<const thread_id> threads);

struct instruction_count {
  const place* at = nullptr;
  std::uint8_t length = 0;
  std::uint64_t count = 0;  // A `rep` instruction counts once, however often it repeats.
};

struct instruction_counts {
  std::vector<instruction_count> instructions;
  // Runs of ranges that are left out, since their code is missing or contradicts the trace.
  std::uint64_t undecoded_runs = 0;
};

// Decodes the ranges, and adds them up for each instruction.
BTS_API instruction_counts count_instructions(resolver& code, std::span<const range_count> ranges);

}  // namespace bts
