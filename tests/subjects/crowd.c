// SPDX-License-Identifier: MIT
// usage: crowd COUNT. That many threads, the first one included, are alive at once.
#include <pthread.h>

#include "subject.h"

static pthread_barrier_t all_here;

static void* meet(void* unused) {
  pthread_barrier_wait(&all_here);
  return unused;
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  const int total = atoi(arguments[1]);
  pthread_t* threads = calloc(total, sizeof *threads);
  pthread_attr_t small;
  CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 16) == 0);
  CHECK(pthread_barrier_init(&all_here, NULL, total) == 0);
  for (int i = 1; i < total; ++i) CHECK(pthread_create(&threads[i], &small, meet, NULL) == 0);
  meet(NULL);
  for (int i = 1; i < total; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  free(threads);
}
