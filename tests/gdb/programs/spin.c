// SPDX-License-Identifier: MIT
// Says that it runs, and spins until a debugger clears `spinning`. Exits with 9.
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile int spinning = 1;

void released(void) {}

void* wait_for_release(void* unused) {
  while (spinning) usleep(1000);
  released();
  return unused;
}

void spin(void) {
  // clang-format off
  while (spinning) continue;
  // clang-format on
}

int main(void) {
  pthread_t sleeper;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_create(&sleeper, NULL, wait_for_release, NULL);
  if (write(STDOUT_FILENO, "spinning\n", 9) < 0) return 1;
  spin();
  pthread_join(sleeper, NULL);
  return 9;
}
