/* SPDX-License-Identifier: MIT */
/* Has a data race, for ThreadSanitizer to find. The program then runs on to its end. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int shared;
static int is_first_done;

static void* write_first(void* unused) {
  shared = 1;
  __atomic_store_n(&is_first_done, 1, __ATOMIC_RELAXED);
  return unused;
}

__attribute__((noipa)) static void write_second(void) {
  shared = 2; /* at: race */
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, write_first, NULL);
  while (!__atomic_load_n(&is_first_done, __ATOMIC_RELAXED)) usleep(1000);
  write_second();
  exit(pthread_join(thread, NULL));
}
