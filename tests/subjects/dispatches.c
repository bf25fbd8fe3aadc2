// SPDX-License-Identifier: MIT
// Has the kernel turn its system calls into signals, but for those from one function, and then
// starts a thread and a process, neither of which inherits that.
#include <pthread.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "subject.h"

static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;

long exempt_getpid(void);
asm(".text; exempt_getpid: mov $39, %eax; syscall; ret");

static void on_dispatch(int number, siginfo_t* info, void* context) {
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  CHECK(number == SIGSYS && info->si_syscall == SYS_getppid &&
        in_text((uintptr_t)info->si_call_addr));
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RAX] = 1234;
}

static void* busy(void* unused) {
  work(1000);
  return unused;
}

int main(void) {
  handle(SIGSYS, on_dispatch, 0);
  const pid_t own = getpid();
  CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, exempt_getpid, 16, &selector) == 0);
  for (int round = 0; round < 3; ++round) {
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    work(40000);
    CHECK(exempt_getpid() == own && getppid() == 1234);
  }
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, busy, NULL) == 0 && pthread_join(thread, NULL) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(work(1000) == 499500 ? 6 : 1);
  CHECK(exit_status_of(child) == 6);
}
