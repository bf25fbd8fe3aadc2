// SPDX-License-Identifier: MIT
#include "sources/translate/timing_routine.hpp"

#include <cstdint>
#include <iterator>

namespace bts::translate {

// Where a field is, from gs. Those of an entry need rcx added.
#define BTS_FRAME(name) (offsetof(control_block, call) + offsetof(gate_frame, name))
#define BTS_TIMES(name) (offsetof(thread_slot, times) + offsetof(time_journal, name))
#define BTS_ENTRY(name) (BTS_TIMES(calls) + offsetof(raw_timed_call, name))

// Leaves the count of steps in r10, and the place of its entry in rcx.
void timing_routine::find_entry() {
  mov(r10, field(BTS_TIMES(steps)));
  mov(ecx, r10d);
  shr(ecx, 1);
  and_(ecx, time_journal::size - 1);
  imul(ecx, ecx, sizeof(raw_timed_call));
}

void timing_routine::take_step(std::size_t time) {
  rdtsc();
  mov(field32(rcx + time), eax);
  mov(field32(rcx + time + 4), edx);
  inc(r10);
  mov(field(BTS_TIMES(steps)), r10);
  mov(rdx, field(BTS_FRAME(rdx)));
}

void timing_routine::time_start() {
  const std::size_t sources[] = {offsetof(control_block, position),
                                 BTS_FRAME(rax),
                                 BTS_FRAME(rdi),
                                 BTS_FRAME(rsi),
                                 BTS_FRAME(rdx),
                                 offsetof(control_block, r10),
                                 BTS_FRAME(r8),
                                 BTS_FRAME(r9)};
  static_assert(offsetof(raw_timed_call, start) == sizeof sources);
  find_entry();
  for (std::size_t index = 0; index < std::size(sources); ++index) {
    mov(rax, field(sources[index]));
    mov(field(rcx + BTS_TIMES(calls) + index * sizeof(std::uint64_t)), rax);
  }
  take_step(BTS_ENTRY(start));
}

void timing_routine::time_end() {
  Xbyak::Label is_watched;
  find_entry();
  mov(field(rcx + BTS_ENTRY(result)), rax);
  take_step(BTS_ENTRY(end));
  mov(rcx, field(BTS_TIMES(bell)));
  jrcxz(is_watched);
  mov(byte[rcx], 1);
  L(is_watched);
}

void timing_routine::foresee_end() {
  mov(field(rcx + BTS_ENTRY(result)), r11);
  mov(rax, field(rcx + BTS_ENTRY(start)));
  mov(field(rcx + BTS_ENTRY(end)), rax);
}

void timing_routine::end_untimed() {
  mov(r10, field(BTS_TIMES(steps)));
  lea(r10, ptr[r10 + 1]);
  mov(field(BTS_TIMES(steps)), r10);
}

#undef BTS_FRAME
#undef BTS_TIMES
#undef BTS_ENTRY

}  // namespace bts::translate
