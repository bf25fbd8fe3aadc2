// SPDX-License-Identifier: MIT
// The program keeps its own GS base.
#include <asm/prctl.h>

#include "subject.h"

int main(void) {
  static long cell = 77;
  CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &cell) == 0);
  work(500);
  long value = 0;
  long* base = NULL;
  asm volatile("mov %%gs:0, %0" : "=r"(value));
  CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 && base == &cell && value == 77);

  // Every form of operand, often enough that stepping them would show.
  static long area[8];
  CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, area) == 0);
  for (long round = 1; round <= 50; ++round) {
    long index = 2;
    char carry = 0;
    asm volatile(
        "incq %%gs:8; addq %%rcx, %%gs:(,%[index],8); lock addl $1000, "
        "%%gs:6(%[index],%[index],8)\n"
        "movq %%rcx, %%xmm0; movq %%xmm0, %%gs:30(%[index]); pushq %%gs:32; pop %%rcx\n"
        "stc; movb $7, %%gs:38(%[index]); setc %[carry]; xchg %%rcx, %%gs:48"
        : [carry] "=&d"(carry), "=c"(value)
        : [index] "S"(index), "1"(round)
        : "xmm0", "memory", "cc");
    CHECK(area[1] == round && area[2] == round * (round + 1) / 2 && area[3] == 1000 * round);
    CHECK(area[4] == round && area[5] == 7 && carry && area[6] == round && value == round - 1);
  }
}
