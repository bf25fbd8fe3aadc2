// SPDX-License-Identifier: MIT
// Processes are killed while they create threads or children. Nobody is left stopped.
#include <pthread.h>

#include "subject.h"

static void* end_at_once(void* unused) {
  return unused;
}

static void* create_for_ever(void* forks) {
  for (;;) {
    pthread_t thread;
    if (forks != NULL) {
      if (syscall(SYS_fork) == 0) _exit(0);
    } else if (pthread_create(&thread, NULL, end_at_once, NULL) == 0) {
      pthread_detach(thread);
    }
  }
  return NULL;
}

int main(void) {
  for (int round = 0; round < 24; ++round) {
    int ends[2];
    char byte = 0;
    CHECK(pipe(ends) == 0);
    const pid_t child = fork();
    if (child == 0) {
      pthread_t thread;
      void* forks = round % 2 == 0 ? &byte : NULL;
      CHECK(pthread_create(&thread, NULL, create_for_ever, forks) == 0);
      CHECK(write(ends[1], "+", 1) == 1);
      create_for_ever(forks);
    }
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 1);
    usleep(round * 137);
    kill(child, SIGKILL);
    // The pipe ends only when every descendant has.
    CHECK(read(ends[0], &byte, 1) == 0 && waitpid(child, NULL, 0) == child);
    close(ends[0]);
  }
}
