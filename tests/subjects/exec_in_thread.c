// SPDX-License-Identifier: MIT
// A thread that is not the leader calls exec, while another runs.
#include <pthread.h>

#include "subject.h"

static void* replace(void* name) {
  execl("/proc/self/exe", name, "again", NULL);
  return NULL;
}

int main(int count, char** arguments) {
  if (count > 1) return work(500) == 0;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, replace, arguments[0]) == 0);
  for (;;) usleep(work(10));
}
