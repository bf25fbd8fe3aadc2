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
}
