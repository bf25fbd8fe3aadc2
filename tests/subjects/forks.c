// SPDX-License-Identifier: MIT
// A forked child has its own memory, and none of the tracer's that its parent has.
#include "subject.h"

int main(void) {
  static volatile int value = 1;
  const pid_t child = fork();
  if (child == 0) {
    value = 2;
    work(500);
    _exit(value);
  }
  work(500);
  CHECK(exit_status_of(child) == 2 && value == 1);
}
