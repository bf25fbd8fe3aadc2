// SPDX-License-Identifier: MIT
// Fault signals that system calls raise are as deadly as real ones.
#include <sys/resource.h>

#include "subject.h"

// As crash handlers do. The signal stays blocked until the handler returns.
static void raise_again(int number, siginfo_t* info, void* context) {
  (void)context;
  syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
}

static void through_handler(void) {
  siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR};
  handle(SIGSEGV, raise_again, (int)SA_RESETHAND);
  raise_again(SIGSEGV, &info, NULL);
}

static void through_bad_frame(void) {
  asm volatile("mov %%rsp, %%rbx; mov $8, %%esp; syscall; mov %%rbx, %%rsp"
               :
               : "a"(SYS_rt_sigreturn)
               : "rbx", "rcx", "r11");
}

static void expect_death(void (*cause)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    cause();
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

int main(void) {
  const struct rlimit none = {0, 0};
  CHECK(setrlimit(RLIMIT_CORE, &none) == 0);
  expect_death(through_handler);
  expect_death(through_bad_frame);
}
