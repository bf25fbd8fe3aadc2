// SPDX-License-Identifier: MIT
// How to get from any instruction in the code cache back to the program's own state.
#pragma once

#include "sources/translate/layout.hpp"

namespace bts::translate {

enum class stage : std::uint8_t {
  // The program is about to run the instruction at `pc`.
  before,
  copied,    // Instructions copied as they are: `pc` moves along with the cache address.
  stamping,  // As `before`, with rax, rcx and rdx in the call_stamps.

  // In the call gate; the gate_frame has `pc`. The program is before its call,
  at_gate,
  gate_saving_flags,  // its registers are in the frame,
  gate_deciding,      // and so are its flags.
  filtered,           // The same, at the trap that brings the call to the tracer.
  // The program is after its call,
  gate_returned,
  gate_following_up,  // the result is in the frame, and the flags are its r11.
  gate_done,          // The same, and nothing is left to follow up.

  handler_left,  // sigreturn has returned; signal_notes has `pc`.

  // Traps, all with the program before `pc`.
  native,  // The instruction must be single-stepped where it stands.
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

constexpr bool is_in_gate(stage state) {
  return state >= stage::at_gate && state <= stage::gate_done;
}

// Registers of the program that are not where layout.hpp has them.
enum displaced : std::uint8_t {
  r10_live = 1,  // In the register, and not yet in the control block.
  r11_live = 2,
  rcx_spilled = 4,
  rsi_spilled = 8,
  rdi_spilled = 16,
  rsp_in_rcx = 32,
  target_in_subject = 64,  // Of a `searching` point: in the control block, not in r10.
};

// Holds from `start` to the next point.
struct point {
  offset start;
  stage state;
  std::uint8_t registers;
  std::uint64_t pc;
};

}  // namespace bts::translate
