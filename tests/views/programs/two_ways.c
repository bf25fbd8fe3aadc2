/* SPDX-License-Identifier: MIT */
/* Does the same in each run, but for the one thing that $WAY names by a letter. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noipa))

static volatile int sink;
static int way;

KEPT void usual(void) {
  ++sink;
}

KEPT void unusual(void) {
  --sink;
}

/* The sizes, and so the ways through the allocator and strlen, differ in every `way`. */
KEPT void allocate(void) {
  const size_t size = 1 + (size_t)way * way * way / 4;
  char* volatile text = calloc(size, 1);
  sink = (int)strlen(memset(text, 'x', size - 1));
  free(text);
}

KEPT void decide(void) {
  if (way == 'b') unusual(); /* at: decision */
  void (*const targets[])(void) = {usual, unusual};
  targets[way == 'i'](); /* at: indirect call */
  volatile int* const places[] = {&sink, NULL};
  *places[way == 'c'] = 1; /* at: crash */
}

KEPT void* count_to(void* limit) {
  for (long round = 0; round < (long)limit; ++round) usual();
  return NULL;
}

KEPT void run_thread(long limit) {
  pthread_t thread;
  pthread_create(&thread, NULL, count_to, (void*)limit);
  pthread_join(thread, NULL);
}

int main(void) {
  way = (unsigned char)*getenv("WAY");
  allocate();
  /* 's' swaps the threads' work, and 't' changes that of one. */
  const long limits[] = {10, 20, 10, 21};
  const int swaps = way == 's';
  const int changes = way == 't';
  run_thread(limits[swaps]);
  run_thread(limits[1 + swaps + 2 * changes]);
  count_to((void*)3000);
  decide();
  return 0;
}
