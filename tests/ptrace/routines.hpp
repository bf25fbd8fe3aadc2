// SPDX-License-Identifier: MIT
// What routines.S has.
#pragma once

#include <cstdint>
#include <vector>

#include <bts/record.hpp>

extern "C" {
// Makes so many calls, each of which adds to `rounds_done`, and then stops with SIGTRAP.
void count_down(std::uint64_t rounds);
extern char count_down_call[], count_down_loop[], count_down_end[], count_down_callee[],
    count_down_return[];
extern volatile std::uint64_t rounds_done;
// Runs an x87 instruction, and stops.
void load_one();
// Stops, and makes the call with its second instruction after that.
void call_getpid();
extern char after_getpid[];
}

namespace bts::testing {

template <typename T>
std::uint64_t word_of(T* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

// The records of count_down(), oldest first.
inline std::vector<record> count_down_records(std::uint64_t rounds) {
  std::vector<record> records;
  for (std::uint64_t round = 1; round <= rounds; ++round) {
    records.emplace_back(branch{word_of(count_down_call), word_of(count_down_callee)});
    records.emplace_back(branch{word_of(count_down_return), word_of(count_down_loop)});
    if (round < rounds)
      records.emplace_back(branch{word_of(count_down_loop), word_of(count_down_call)});
  }
  return records;
}

// Those from the first of count_down() on.
inline std::vector<record> from_count_down(std::vector<record> records) {
  auto first = records.begin();
  while (first != records.end() && first->from() != word_of(count_down_call)) ++first;
  return {first, records.end()};
}

[[noreturn]] inline void count_for_ever() {
  for (;;) count_down(UINT64_MAX);
}

}  // namespace bts::testing
