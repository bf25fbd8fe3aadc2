// SPDX-License-Identifier: MIT
// Handlers nest, run on an alternate stack, and see the program's own addresses.
#include <ucontext.h>

#include "subject.h"

static char alternate[65536];
static volatile int depth, deepest;

static void on_signal(int number, siginfo_t* info, void* context) {
  char local = 0;
  CHECK(&local > alternate && &local < alternate + sizeof alternate);
  CHECK(info->si_pid == getpid());
  CHECK(in_text(((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP]));
  if (++depth > deepest) deepest = depth;
  if (number == SIGUSR1) raise(SIGUSR2);
  work(500);
  --depth;
}

int main(void) {
  const stack_t stack = {alternate, 0, sizeof alternate};
  CHECK(sigaltstack(&stack, NULL) == 0);
  handle(SIGUSR1, on_signal, SA_ONSTACK);
  handle(SIGUSR2, on_signal, SA_ONSTACK);
  raise(SIGUSR1);
  CHECK(deepest == 2 && depth == 0);
}
