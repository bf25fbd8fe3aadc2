// SPDX-License-Identifier: MIT
// longjmp leaves calls that never return.
#include <setjmp.h>

#include "subject.h"

static jmp_buf back;

static __attribute__((noinline)) unsigned descend(int depth) {
  CHECK(in_text((uintptr_t)__builtin_return_address(0)));
  if (depth == 0) longjmp(back, 1);
  return depth < 0 ? 0 : descend(depth - 1) + work(1);
}

int main(void) {
  static volatile int jumps;
  if (setjmp(back) != 0) ++jumps;
  if (jumps < 5) descend(40);
  CHECK(jumps == 5);
}
