/* SPDX-License-Identifier: MIT */
/* libbts-ptrace.so: for LD_PRELOAD, gives glibc's names to the functions of <bts/ptrace.h>. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* It would make poll an inline function. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bts/ptrace.h>

long ptrace(enum __ptrace_request request, ...) {
  va_list arguments;
  va_start(arguments, request);
  const pid_t tid = va_arg(arguments, pid_t);
  void* address = va_arg(arguments, void*);
  void* data = va_arg(arguments, void*);
  va_end(arguments);
  return bts_ptrace(request, tid, address, data);
}

pid_t waitpid(pid_t pid, int* status, int options) {
  return bts_waitpid(pid, status, options);
}

pid_t wait(int* status) {
  return bts_wait(status);
}

pid_t wait3(int* status, int options, struct rusage* usage) {
  return bts_wait3(status, options, usage);
}

pid_t wait4(pid_t pid, int* status, int options, struct rusage* usage) {
  return bts_wait4(pid, status, options, usage);
}

int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  return bts_waitid(type, id, info, options);
}

int poll(struct pollfd* descriptors, nfds_t count, int timeout_ms) {
  return bts_poll(descriptors, count, timeout_ms);
}

static long (*next_syscall)(long, ...);

/* Another library's constructor may need it even earlier. */
__attribute__((constructor)) static void find_next_syscall(void) {
  next_syscall = dlsym(RTLD_NEXT, "syscall");
}

/*
 * Unlike glibc's function, the system call stores the word that it has peeked at. The kernel is
 * left to do that, once the library has agreed that the thread is stopped.
 */
static long ptrace_as_system_call(long request, pid_t tid, long address, long data) {
  if (request < PTRACE_PEEKTEXT || request > PTRACE_PEEKUSER)
    return bts_ptrace(request, tid, address, data);
  const int before = errno;
  if (bts_ptrace(request, tid, address, 0) == -1 && errno != 0) return -1;
  errno = before;
  return next_syscall(SYS_ptrace, request, tid, address, data);
}

/* Tracers written in C++ often make requests this way, since glibc's enumeration lacks them. */
long syscall(long number, ...) {
  long word[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; ++i) word[i] = va_arg(arguments, long);
  va_end(arguments);
  if (next_syscall == NULL) find_next_syscall();

  if (number == SYS_ptrace) return ptrace_as_system_call(word[0], (pid_t)word[1], word[2], word[3]);
  if (number == SYS_wait4)
    return bts_wait4((pid_t)word[0], (int*)word[1], (int)word[2], (struct rusage*)word[3]);
  if (number == SYS_waitid && word[4] == 0)
    return bts_waitid((idtype_t)word[0], (id_t)word[1], (siginfo_t*)word[2], (int)word[3]);
  return next_syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
