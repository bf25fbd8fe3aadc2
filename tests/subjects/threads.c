// SPDX-License-Identifier: MIT
// Threads come and go, contend for a lock, and have their own thread-local storage.
#include <pthread.h>

#include "subject.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned total;
static __thread unsigned own;

static void* count(void* unused) {
  for (int i = 0; i < 50; ++i) {
    pthread_mutex_lock(&lock);
    ++total;
    ++own;
    pthread_mutex_unlock(&lock);
  }
  CHECK(own == 50);
  return unused;
}

int main(void) {
  for (int round = 0; round < 2; ++round) {
    pthread_t threads[3];
    for (int i = 0; i < 3; ++i) CHECK(pthread_create(&threads[i], NULL, count, NULL) == 0);
    for (int i = 0; i < 3; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  }
  CHECK(total == 300);
}
