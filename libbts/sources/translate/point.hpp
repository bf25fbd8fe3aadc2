// SPDX-License-Identifier: MIT
// How to get from any instruction in the code cache back to the program's own state.
#pragma once

#include "sources/translate/layout.hpp"

namespace bts::translate {

enum class phase : std::uint8_t {
  // The program is about to run the instruction at `pc`.
  before,
  copied,      // Instructions copied as they are: `pc` moves along with the cache address.
  after_call,  // Right after `syscall`, which has left a cache address in rcx.
  // Traps, all with the program before `pc`.
  native,    // The instruction must be single-stepped where it stands.
  filtered,  // A system call that the tracer must look at. The next byte makes it.
  breakpoint,
  stale,  // The code has changed since it was translated.
  // In the mailbox, with r11 clobbered. The rest is as at the stub that the subject names.
  asking,

  // A branch to `pc` is taken, and its record is written but does not count yet.
  calling,    // The stack has a cache address where the return address, in r10, belongs.
  advancing,  // r11 points to the record.
  advanced,   // r11 points past it.

  // An indirect branch is taken. Its record lacks the target, and rcx is spilled.
  returning,           // rcx is the stack pointer as it was before the `ret`.
  calling_indirectly,  // As `searching`, but the return address, `pc`, is not on the stack yet.
  searching,           // The target is in r10.
};

// Registers of the program that are not where layout.hpp has them.
enum displaced : std::uint8_t {
  r10_live = 1,  // In the register, and not yet in the control block.
  r11_live = 2,
  rcx_spilled = 4,
  rsi_spilled = 8,
  rdi_spilled = 16,
  rsp_in_rcx = 32,
};

// Holds from `start` to the next point.
struct point {
  offset start;
  phase state;
  std::uint8_t registers;
  std::uint64_t pc;
};

}  // namespace bts::translate
