// SPDX-License-Identifier: MIT
// Dumps core in the folder that its argument names, while other threads compute: by a fault,
// or with a second argument by a seccomp filter.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "subject.h"

static int started;

static void* compute(void* unused) {
  work(100);
  __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
  while (work(100) != 0) {
  }
  return unused;
}

static void break_own_rule(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  getppid();
}

int main(int count, char** arguments) {
  const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
  CHECK(count >= 2 && chdir(arguments[1]) == 0 && setrlimit(RLIMIT_CORE, &unlimited) == 0);
  pthread_t thread;
  for (int i = 0; i < 2; ++i) CHECK(pthread_create(&thread, NULL, compute, NULL) == 0);
  while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < 2) usleep(1000);
  if (count > 2) break_own_rule();
  __builtin_trap();
}
