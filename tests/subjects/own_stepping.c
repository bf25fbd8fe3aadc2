// SPDX-License-Identifier: MIT
// A program that sets the trap flag gets one trap for each of its instructions.
#include <ucontext.h>

#include "subject.h"

static volatile int traps;

static void on_trap(int number, siginfo_t* info, void* context) {
  greg_t* regs = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(number == SIGTRAP && info->si_code == TRAP_TRACE && in_text(regs[REG_RIP]));
  if (++traps == 3) regs[REG_EFL] &= ~0x100;
}

int main(void) {
  handle(SIGTRAP, on_trap, 0);
  long counted = 0;
  asm volatile(
      "lea -128(%%rsp), %%rsp; pushf; orl $0x100, (%%rsp); popf;"
      "inc %0; jmp 1f; 1: inc %0; mov %1, %k0; lea 128(%%rsp), %%rsp"
      : "+r"(counted)
      : "m"(traps)
      : "memory");
  CHECK(counted == 3);
}
