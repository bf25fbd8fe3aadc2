// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>

#include "sources/translate/routine.hpp"

namespace bts::translate {

// A routine that makes the system call in the gate_frame, and logs it in the time_journal.
//
// But for end_untimed(), these clobber rax, rcx, r10 and the flags, and load rdx from the frame.
class timing_routine : public routine {
 public:
  using routine::routine;

  // The journal must have room. If the program has forbidden itself `rdtsc`, this faults, and the
  // call is then made from the program's own code, and timed by the tracer.
  void time_start();
  // With the result in rax.
  void time_end();

  // For a call after which no register is free but r10: it is taken to end as it starts. The first
  // comes right after time_start(), with the result in r11.
  void foresee_end();
  void end_untimed();

 private:
  void find_entry();
  void take_step(std::size_t time);
};

}  // namespace bts::translate
