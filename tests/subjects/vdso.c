// SPDX-License-Identifier: MIT
// The vDSO's code has no file, and finds its data relative to itself.
#include <time.h>

#include "subject.h"

int main(void) {
  for (int round = 0; round < 20; ++round) {
    struct timespec quick;
    struct timespec slow;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &quick) == 0);
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &slow) == 0);
    CHECK(slow.tv_sec >= quick.tv_sec && slow.tv_sec - quick.tv_sec < 600);
  }
}
