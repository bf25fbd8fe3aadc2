// SPDX-License-Identifier: MIT
// Its child of vfork signals itself, and ends only when its input does.
#include "subject.h"

int main(void) {
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    char byte = 0;
    syscall(SYS_kill, syscall(SYS_getpid), SIGWINCH);
    _exit(syscall(SYS_read, STDIN_FILENO, &byte, 1) == 0 ? 6 : 1);
  }
  CHECK(exit_status_of(child) == 6 && work(100) == 4950);
}
