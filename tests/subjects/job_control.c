// SPDX-License-Identifier: MIT
// A stopped child stays stopped until it is continued.
#include "subject.h"

int main(void) {
  volatile unsigned* progress =
      mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  if (child == 0) {
    for (;; usleep(100)) *progress = *progress + 1;
  }
  for (int round = 0; round < 3; ++round) {
    int status = 0;
    const unsigned before = *progress;
    while (*progress == before) usleep(1000);
    kill(child, SIGSTOP);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    const unsigned stopped_at = *progress;
    usleep(10000);
    CHECK(*progress == stopped_at);
    kill(child, SIGCONT);
  }
  kill(child, SIGKILL);
}
