// SPDX-License-Identifier: MIT
// Traces a child that asks for it, and one that does not. Exits with how many of the two failed.
#include <sys/ptrace.h>

#include "subject.h"

int main(void) {
  pid_t child = fork();
  if (child == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
  int failures = exit_status_of(child);
  child = fork();
  if (child == 0) pause();
  failures += ptrace(PTRACE_SEIZE, child, 0, 0) != 0;
  CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
  return failures;
}
