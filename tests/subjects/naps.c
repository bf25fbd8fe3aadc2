// SPDX-License-Identifier: MIT
// usage: naps ROUNDS. Each round makes many quick system calls, and then one that sleeps.
#include <time.h>

#include "subject.h"

// The call is made from this function, so the last branch before it is the one that leads here.
__attribute__((noinline)) long nap(const struct timespec* length) {
  long result = SYS_nanosleep;
  asm volatile("syscall" : "+a"(result) : "D"(length), "S"(0) : "rcx", "r11", "memory");
  return result;
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  const struct timespec length = {0, 100000};
  const pid_t parent = getppid();
  for (int round = atoi(arguments[1]); round > 0; --round) {
    for (int i = 0; i < 10; ++i) CHECK(getppid() == parent && close(-1) == -1);
    CHECK(nap(&length) == 0);
  }
}
