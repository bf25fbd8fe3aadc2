// SPDX-License-Identifier: MIT
// Runs the same branchy work on as many threads as its argument says.
#include <pthread.h>
#include <stdlib.h>

static __attribute__((noinline)) unsigned collatz_steps(unsigned long value) {
  unsigned steps = 0;
  for (; value != 1; ++steps) {
    if (value % 2 == 0) {
      value /= 2;
      asm volatile("");  // Keeps the branch a branch.
    } else {
      value = 3 * value + 1;
    }
  }
  return steps;
}

static void* work(void* unused) {
  volatile unsigned total = 0;
  for (unsigned long start = 1; start < 2000000; ++start) total = total + collatz_steps(start);
  return unused;
}

int main(int count, char** arguments) {
  pthread_t other;
  const int both = count > 1 && atoi(arguments[1]) == 2;
  if (both && pthread_create(&other, NULL, work, NULL) != 0) return 1;
  work(NULL);
  return both ? pthread_join(other, NULL) : 0;
}
