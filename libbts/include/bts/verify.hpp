// SPDX-License-Identifier: MIT
// Checks a trace against the code: from one branch's target the thread must have run in a straight
// line to the next branch, unless an event or a gap says otherwise.
#pragma once

#include <cstdint>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class break_reason : std::uint8_t {
  backwards,        // The line ends before it starts.
  passed_branch,    // At `at` stands an instruction that execution can't run through.
  off_boundary,     // The line ends inside the instruction at `at`.
  bad_instruction,  // The bytes at `at` are no instruction.
  no_code,          // Nothing executable was mapped at `at`.
  not_a_branch,     // The record's source is no branch instruction.
  wrong_kind,       // It is a branch of another kind.
  wrong_target,     // It is a direct branch to `at`.
};

struct continuity_break {
  break_reason reason = break_reason::backwards;
  sequence_number sequence = 0;   // Of the record or event that ends the line.
  const place* start = nullptr;   // Of the line.
  const place* end = nullptr;     // The branch, or where the event happened.
  const place* target = nullptr;  // Of the branch; null for an event.
  const place* at = nullptr;
};

struct verification {
  std::uint64_t branches = 0;
  std::uint64_t without_code = 0;  // Branches left unchecked, since their code can't be had.
  std::uint64_t ambiguous = 0;     // Branches that don't fit code which may not have been theirs.
  std::uint64_t gaps = 0;
  std::uint64_t break_count = 0;
  std::vector<continuity_break> breaks;  // The first of them.
};

// Counts every break, and describes the first `max_breaks`.
BTS_API verification verify(resolver& code, thread_id thread, std::size_t max_breaks = 10);

}  // namespace bts
