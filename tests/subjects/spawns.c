// SPDX-License-Identifier: MIT
// posix_spawn blocks every signal while it works; the child still gets the right mask.
#include <spawn.h>

#include "subject.h"

int main(int count, char** arguments) {
  sigset_t blocked;
  sigemptyset(&blocked);
  if (count > 1) {
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
    CHECK(sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGUSR1));
    CHECK(signal(SIGTRAP, SIG_DFL) == SIG_IGN);
    return 5;
  }
  sigaddset(&blocked, SIGSEGV);
  CHECK(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0);
  signal(SIGTRAP, SIG_IGN);
  char* child_arguments[] = {arguments[0], "child", NULL};
  pid_t child = 0;
  CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, child_arguments, environ) == 0);
  CHECK(exit_status_of(child) == 5);
}
