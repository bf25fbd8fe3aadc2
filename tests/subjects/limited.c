// SPDX-License-Identifier: MIT
// limited RESOURCE AMOUNT: lowers a limit of its own, then uses most of what that leaves it: in
// this process, in a child, and in a new program.
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "subject.h"

enum { thread_count = 20 };
static pthread_barrier_t all_alive;

static void* busy(void* unused) {
  work(100000);
  pthread_barrier_wait(&all_alive);
  return unused;
}

static void use_limit(int resource, rlim_t amount) {
  if (resource == RLIMIT_AS) {
    CHECK(mmap(NULL, amount / 4 * 3, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  }
  while (resource == RLIMIT_NOFILE && open("/", O_RDONLY) >= 0) {
  }
}

static void run_threads(void) {
  pthread_t threads[thread_count];
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 65536);
  pthread_barrier_init(&all_alive, NULL, thread_count);
  for (int i = 0; i < thread_count; ++i)
    CHECK(pthread_create(&threads[i], &small_stack, busy, NULL) == 0);
  for (int i = 0; i < thread_count; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int count, char** arguments) {
  const int resource = atoi(arguments[1]);
  const struct rlimit limit = {atol(arguments[2]), atol(arguments[2])};
  work(300000);
  CHECK(setrlimit(resource, &limit) == 0);
  use_limit(resource, limit.rlim_cur);
  const pid_t child = fork();
  run_threads();
  if (child == 0) return 0;
  CHECK(exit_status_of(child) == 0);
  if (count == 3)
    CHECK(execl(arguments[0], arguments[0], arguments[1], arguments[2], "again", NULL) == 0);
}
