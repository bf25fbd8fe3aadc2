// SPDX-License-Identifier: MIT
// swapcontext switches stacks.
#include <ucontext.h>

#include "subject.h"

static ucontext_t outer, inner;
static char stack[65536];
static volatile int turns;

static void coroutine(void) {
  while (turns < 10) {
    ++turns;
    CHECK(swapcontext(&inner, &outer) == 0);
  }
}

int main(void) {
  CHECK(getcontext(&inner) == 0);
  inner.uc_stack = (stack_t){stack, 0, sizeof stack};
  inner.uc_link = &outer;
  makecontext(&inner, coroutine, 0);
  for (int turn = 1; turn <= 11; ++turn) {
    CHECK(swapcontext(&outer, &inner) == 0 && turns == (turn < 10 ? turn : 10));
  }
}
