// SPDX-License-Identifier: MIT
// How translated code times each call and return.
//
// Just before the branch, the thread notes the time and the position of its record in a ring of its
// own. That is as long as the default ring of records, so what is overwritten is of no more use. A
// thread that is to keep more runs laps that are too short to fill it.
#pragma once

#include <cstdint>
#include <vector>

#include "sources/time/time_log.hpp"
#include "sources/translate/assembler.hpp"
#include "x86/cycle_clock.hpp"

namespace bts::translate {

inline constexpr std::size_t most_stamp_bytes = 80;

// At the `before` point of the branch at `pc`, with r11 the pointer and r10 scratch.
void emit_stamp(assembler& out, std::uint64_t pc);

// Takes the stamps of a thread that may be running. It may also have written anything there.
class stamp_reader {
 public:
  // The thread is about to enter the cache, at this position and sequence number.
  void start(call_stamps& stamps, std::uint64_t position, sequence_number sequence);
  [[nodiscard]] bool has_news() const;
  // Gives the new times of the records in `wanted`. Those of earlier ones are lost, and those of
  // later ones are left for the next time.
  std::vector<branch_time> take(sequence_range wanted, const cycle_scale& scale);

 private:
  [[nodiscard]] std::uint64_t entry(std::uint64_t number) const;
  [[nodiscard]] sequence_number record_of(std::uint64_t stamp) const;
  [[nodiscard]] std::uint64_t first_from(sequence_number record, std::uint64_t low,
                                         std::uint64_t high) const;

  const call_stamps* stamps_ = nullptr;
  std::uint64_t first_position_ = 0;
  sequence_number first_sequence_ = 0;
  std::uint64_t taken_ = 0;
};

}  // namespace bts::translate
