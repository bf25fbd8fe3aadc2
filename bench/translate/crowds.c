// SPDX-License-Identifier: MIT
// crowds (idle | busy | processes) COUNT: starts that many threads or processes. Once all are
// there, and the busy ones have worked, it writes a line. They end when its input does.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t together;
static long rounds;

static void* take_part(void* unused) {
  pthread_barrier_wait(&together);
  for (volatile long left = rounds; left > 0;) left = left - 1;
  pthread_barrier_wait(&together);
  pthread_barrier_wait(&together);
  return unused;
}

static int report_and_wait(void) {
  char byte = '\n';
  return write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 0;
}

static int run_threads(int count) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  pthread_barrier_init(&together, NULL, count + 1);
  static pthread_t threads[4000];
  for (int i = 0; i < count; ++i) {
    if (i == sizeof threads / sizeof *threads ||
        pthread_create(&threads[i], &small, take_part, NULL))
      return 1;
  }
  pthread_barrier_wait(&together);
  pthread_barrier_wait(&together);
  const int has_waited = report_and_wait();
  pthread_barrier_wait(&together);
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  return !has_waited;
}

static int run_processes(int count) {
  int arrivals[2];
  char byte = 0;
  if (pipe(arrivals) != 0) return 1;
  for (int i = 0; i < count; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      close(STDOUT_FILENO);  // So that the reader learns of it if the parent fails.
      _exit(write(arrivals[1], &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0);
    }
    if (child < 0 || read(arrivals[0], &byte, 1) != 1) return 1;
  }
  const int has_waited = report_and_wait();
  while (wait(NULL) > 0) {
  }
  return !has_waited;
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  if (strcmp(arguments[1], "processes") == 0) return run_processes(atoi(arguments[2]));
  if (strcmp(arguments[1], "busy") == 0) rounds = 1000000;
  return run_threads(atoi(arguments[2]));
}
