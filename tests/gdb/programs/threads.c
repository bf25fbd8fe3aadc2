// SPDX-License-Identifier: MIT
// Four threads, each with its own `mine`, meet and then call hit() 25 times each.
#define _GNU_SOURCE
#include <pthread.h>

__thread long mine = -1;
long hits;
static pthread_barrier_t meeting;

void hit(long id) {
  (void)id;
  __atomic_add_fetch(&hits, 1, __ATOMIC_SEQ_CST);
}

void prepare(long id) {
  mine = 100 + id;
  pthread_setname_np(pthread_self(), "work<&>");
}

void* work(void* id) {
  prepare((long)id);
  pthread_barrier_wait(&meeting);
  for (int round = 0; round < 25; ++round) hit((long)id);
  return NULL;
}

void done(void) {}

int main(void) {
  pthread_t workers[4];
  pthread_barrier_init(&meeting, NULL, 4);
  for (long id = 0; id < 4; ++id) pthread_create(&workers[id], NULL, work, (void*)id);
  for (int id = 0; id < 4; ++id) pthread_join(workers[id], NULL);
  done();
  return 0;
}
