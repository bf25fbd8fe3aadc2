// SPDX-License-Identifier: MIT
// Exits with 6 while many threads wait.
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile int spinning = 1;

static void* wait_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

int main(void) {
  pthread_t waiter;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int count = 0; count < 200; ++count) pthread_create(&waiter, NULL, wait_for_ever, NULL);
  if (write(STDOUT_FILENO, "spinning\n", 9) < 0) return 1;
  while (spinning) continue;
  _exit(6);
}
