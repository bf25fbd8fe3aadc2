// SPDX-License-Identifier: MIT
// A child of vfork shares its parent's memory.
#include <sched.h>

#include "subject.h"

static volatile int value = 1;
static char stack[65536];

static int child_main(void* unused) {
  work(500);
  value = 2;
  return unused == NULL ? 3 : 0;
}

int main(void) {
  const pid_t child =
      clone(child_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
  CHECK(value == 2 && exit_status_of(child) == 3);
}
