/* SPDX-License-Identifier: MIT */
/* Work whose counts are known. Tests find lines by the words after "at:". */
#include <stdio.h>

static volatile int counter;

static inline __attribute__((always_inline)) void bump(void) {
  counter++; /* at: bump */
}

__attribute__((noipa)) void inner(int turns) {
  do {
    bump(); /* at: inlined call */
  } while (--turns > 0); /* at: inner loop */
}

__attribute__((noipa)) void outer(int turns) {
  do {
    inner(100); /* at: inner call */
  } while (--turns > 0); /* at: outer loop */
}

int main(void) {
  outer(7);
  return puts("done") < 0;
}
