// SPDX-License-Identifier: MIT
// Unmaps its vDSO, as Valgrind does. It then gives the tracer reasons to make system calls in it,
// and its handler for SIGSEGV must survive those.
#include <pthread.h>
#include <sys/auxv.h>

#include "subject.h"

static void leave(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  _exit(0);
}

static void* work_long(void* unused) {
  work(300000);
  return unused;
}

int main(void) {
  handle(SIGSEGV, leave, 0);
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  while (fgets(line, sizeof line, maps) != NULL && strstr(line, "[vdso]") == NULL) {
  }
  char* dash = NULL;
  const uintptr_t start = strtoul(line, &dash, 16);
  CHECK(start == getauxval(AT_SYSINFO_EHDR));
  // Some kernels seal it.
  CHECK(munmap((void*)start, strtoul(dash + 1, NULL, 16) - start) == 0 || errno == EPERM);

  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work_long, NULL) == 0 && pthread_join(thread, NULL) == 0);
  const pid_t child = fork();
  CHECK(child == 0 || exit_status_of(child) == 0);
  static int* volatile nowhere;
  *nowhere = 1;
  return 1;
}
