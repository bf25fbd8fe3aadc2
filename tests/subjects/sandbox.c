// SPDX-License-Identifier: MIT
// A filter kills every system call that the program does not make itself.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "subject.h"

#define ON(name, action) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_##action)

static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    ON(write, ALLOW),
    ON(exit, ALLOW),
    ON(exit_group, ALLOW),
    ON(futex, ALLOW),
    ON(clone, ALLOW),
    ON(clone3, ALLOW),
    ON(rseq, ALLOW),
    ON(set_robust_list, ALLOW),
    ON(rt_sigprocmask, ALLOW),
    ON(rt_sigaction, ALLOW),
    ON(rt_sigreturn, ALLOW),
    ON(brk, ALLOW),
    ON(wait4, ALLOW),
    ON(getppid, TRAP),
    BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};

static char stack[1 << 18] __attribute__((aligned(4096)));

static void on_denied(int number, siginfo_t* info, void* context) {
  greg_t* regs = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(number == SIGSYS && (greg_t)info->si_call_addr == regs[REG_RIP] && in_text(regs[REG_RIP]));
  regs[REG_RAX] = 1234;
}

static void* busy(void* unused) {
  work(100000);
  return unused;
}

int main(int count, char** arguments) {
  (void)arguments;
  handle(SIGSYS, on_denied, 0);
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  CHECK(getppid() == 1234);
  if (count > 1) {
    const pid_t child = fork();
    if (child == 0) _exit(work(10) == 45 ? 6 : 1);
    return exit_status_of(child) != 6;
  }
  pthread_attr_t settings;
  pthread_t thread;
  pthread_attr_init(&settings);
  pthread_attr_setstack(&settings, stack, sizeof stack);
  CHECK(pthread_create(&thread, &settings, busy, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
