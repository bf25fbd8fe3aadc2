// SPDX-License-Identifier: MIT
// Faults report the program's addresses and registers, and a handler can change them.
#include <ucontext.h>

#include "subject.h"

static volatile int faults;

// The faulting code keeps its own address in r10 and where to go on in r11.
static void on_fault(int number, siginfo_t* info, void* context) {
  greg_t* regs = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(regs[REG_RIP] == regs[REG_R10]);
  CHECK(number == SIGSEGV || (greg_t)info->si_addr == regs[REG_RIP]);
  regs[REG_RIP] = regs[REG_R11];
  regs[REG_R10] = 42;
  ++faults;
}

#define FAULT(setup, instruction, cleanup)                                                   \
  do {                                                                                       \
    long edited;                                                                             \
    asm volatile("lea -128(%%rsp), %%rsp; lea 1f(%%rip), %%r10; lea 2f(%%rip), %%r11;" setup \
                 "; 1:" instruction "; 2:" cleanup "; lea 128(%%rsp), %%rsp; mov %%r10, %0"  \
                 : "=r"(edited)                                                              \
                 :                                                                           \
                 : "rax", "rdx", "r10", "r11", "memory");                                    \
    CHECK(edited == 42);                                                                     \
  } while (0)

// The loop is first entered in its middle, and faults after instructions that must not run twice.
static long count_in_faulting_loop(void) {
  long count = 0;
  asm volatile(
      "mov $3, %%ecx; xor %%eax, %%eax; lea 1f(%%rip), %%r10; lea 3f(%%rip), %%r11;"
      "1: ud2;"
      "2: inc %0; 3: inc %0; inc %0; mov (%%rax), %%eax; dec %%ecx; jnz 2b"
      : "+d"(count)
      :
      : "rax", "rcx", "r10", "r11", "memory");
  return count;
}

static void skip_load(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

int main(void) {
  handle(SIGSEGV, on_fault, 0);
  handle(SIGILL, on_fault, 0);
  handle(SIGFPE, on_fault, 0);
  FAULT("xor %%eax, %%eax", "mov (%%rax), %%r10", "");
  FAULT("xor %%eax, %%eax", "div %%eax", "");
  FAULT("", "ud2", "");
  FAULT("", "hlt", "");
  // A branch to an address that is not canonical faults where it stands.
  FAULT("movabs $0x4141414141414141, %%rax", "jmp *%%rax", "");
  FAULT("movabs $0x4141414141414141, %%rax", "call *%%rax", "");
  FAULT("movabs $0x4141414141414141, %%rax; push %%rax", "ret", "pop %%rax");
  CHECK(faults == 7);
  handle(SIGSEGV, skip_load, 0);
  CHECK(count_in_faulting_loop() == 8);
}
