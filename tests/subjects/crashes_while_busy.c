// SPDX-License-Identifier: MIT
// Dumps core in the folder that its argument names, while other threads compute.
#include <pthread.h>
#include <sys/resource.h>

#include "subject.h"

static int started;

static void* compute(void* unused) {
  work(100);
  __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
  while (work(100) != 0) {
  }
  return unused;
}

int main(int count, char** arguments) {
  const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
  CHECK(count == 2 && chdir(arguments[1]) == 0 && setrlimit(RLIMIT_CORE, &unlimited) == 0);
  pthread_t thread;
  for (int i = 0; i < 2; ++i) CHECK(pthread_create(&thread, NULL, compute, NULL) == 0);
  while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < 2) usleep(1000);
  __builtin_trap();
}
