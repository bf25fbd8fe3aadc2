/* SPDX-License-Identifier: MIT */
/* For the programs beside this file. Each checks one thing of itself, and exits 0 if it holds. */
#ifndef SUBJECT_H
#define SUBJECT_H

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check((condition), __FILE__, __LINE__, #condition)

static inline void check(int holds, const char* file, int line, const char* text) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s does not hold (errno %d)\n", file, line, text, errno);
  _exit(1);
}

/* Takes a few branches a round, so that a test can tell translated code from stepped code. */
static __attribute__((noinline, unused)) unsigned work(unsigned rounds) {
  volatile unsigned sum = 0;
  for (unsigned i = 0; i < rounds; ++i) sum = sum + i;
  return sum;
}

static inline void handle(int number, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action;
  memset(&action, 0, sizeof action);
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  struct sigaction previous;
  CHECK(sigaction(number, &action, &previous) == 0);
}

static inline int exit_status_of(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

/* Whether an address lies in the program's own code. */
static inline int in_text(uintptr_t address) {
  extern char __executable_start[], etext[];
  return address >= (uintptr_t)__executable_start && address < (uintptr_t)etext;
}

#endif
