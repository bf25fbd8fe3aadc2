// SPDX-License-Identifier: MIT
// Gets its work done under a timer that fires faster than a tracer can deliver its signals.
#include <sys/time.h>

#include "subject.h"

static volatile long ticks;

static void tick(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++ticks;
}

int main(void) {
  handle(SIGALRM, tick, 0);
  const struct itimerval fast = {{0, 20}, {0, 20}};
  CHECK(setitimer(ITIMER_REAL, &fast, NULL) == 0);
  for (int round = 0; round < 20; ++round) {
    for (const long before = ticks; ticks < before + 4;) work(5);
    // Whatever keeps the signal away for a while does not show in the mask.
    uint64_t blocked = 1;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked) == 0);
    CHECK(blocked == 0);
  }
}
