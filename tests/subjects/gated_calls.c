// SPDX-License-Identifier: MIT
// gated_calls ROUNDS [interrupted]: makes the system calls that translated code decides on by
// itself, and checks their results, the signal mask, and every register and flag around them. If
// asked to, it has a timer interrupt it all the while.
#include <fcntl.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "subject.h"

// A system call with chosen flags, which must leave all but rax, rcx and r11 as they were.
static long call(long flags, long number, long a, long b, long c, long d, long e) {
  register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = 0, r11 asm("r11") = 0;
  long rax = number, rdi = a, rsi = b, rdx = c, rcx = 0, after = flags, next = 0;
  asm volatile(
      "lea -128(%%rsp), %%rsp; push %[after]; popfq; syscall; 1: pushfq; pop %[after]; cld\n"
      "lea 128(%%rsp), %%rsp; lea 1b(%%rip), %[next]"
      : "+a"(rax), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+c"(rcx), "+r"(r10), "+r"(r8), "+r"(r9),
        "+r"(r11), [after] "+r"(after), [next] "+r"(next)
      :
      : "memory", "cc");
  CHECK(rdi == a && rsi == b && rdx == c && r10 == d && r8 == e && r9 == 0 && rcx == next);
  CHECK((after & 0xcd5) == flags && (r11 & 0xcd5) == flags);
  return rax;
}

static uint64_t change_mask(long flags, int how, uint64_t set) {
  uint64_t old = 1;
  CHECK(call(flags, SYS_rt_sigprocmask, how, (long)&set, (long)&old, 8, 0) == 0);
  return old;
}

static void check_masks(long flags) {
  const uint64_t segv = 1 << (SIGSEGV - 1), trap = 1 << (SIGTRAP - 1), usr1 = 1 << (SIGUSR1 - 1);
  CHECK(change_mask(flags, SIG_BLOCK, segv | usr1) == 0);
  CHECK(change_mask(flags, SIG_BLOCK, trap) == (segv | usr1));
  CHECK(change_mask(flags, SIG_UNBLOCK, segv) == (segv | trap | usr1));
  CHECK(change_mask(flags, SIG_SETMASK, segv) == (trap | usr1));
  CHECK(change_mask(flags, SIG_SETMASK, 0) == segv);
}

// These are left to the tracer.
static void check_bad_masks(void) {
  const uint64_t segv = 1 << (SIGSEGV - 1);
  CHECK(call(0, SYS_rt_sigprocmask, 77, (long)&segv, 0, 8, 0) == -EINVAL);
  CHECK(call(0, SYS_rt_sigprocmask, SIG_BLOCK, (long)&segv, 0, 4, 0) == -EINVAL);
  CHECK(call(0, SYS_rt_sigprocmask, SIG_BLOCK, 8, 0, 8, 0) == -EFAULT);
  CHECK(change_mask(0, SIG_BLOCK, 0) == 0);
  CHECK(call(0, SYS_rt_sigprocmask, SIG_BLOCK, (long)&segv, 8, 8, 0) == -EFAULT);
  CHECK(change_mask(0, SIG_SETMASK, 0) == segv);
}

static void check_others(long flags) {
  const long block = call(flags, SYS_mmap, 0, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  CHECK(block > 0 && call(flags, SYS_mprotect, block, 4096, PROT_READ, 0, 0) == 0);
  CHECK(call(flags, SYS_munmap, block, 8192, 0, 0, 0) == 0);
  const long file = call(flags, SYS_openat, AT_FDCWD, (long)"/dev/null", O_WRONLY, 0, 0);
  CHECK(file > 2 && call(flags, SYS_close, file, 0, 0, 0, 0) == 0);
  CHECK(call(flags, SYS_close, -1, 0, 0, 0, 0) == -EBADF);
  const struct iovec pieces[] = {{"wri", 3}, {"", 0}, {"tev\n", 4}};
  CHECK(call(flags, SYS_write, STDOUT_FILENO, (long)"write\n", 6, 0, 0) == 6);
  CHECK(call(flags, SYS_writev, STDOUT_FILENO, (long)pieces, 3, 0, 0) == 7);
}

static void tick(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  CHECK(in_text(((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP]));
}

int main(int count, char** arguments) {
  CHECK(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
  check_bad_masks();
  handle(SIGALRM, tick, SA_RESTART);
  const struct itimerval often = {{0, 700}, {0, 700}};
  CHECK(count < 3 || setitimer(ITIMER_REAL, &often, NULL) == 0);
  const int rounds = count > 1 ? atoi(arguments[1]) : 8;
  for (int round = 0; round < rounds; ++round) {
    // Every arithmetic flag, and in the first round the direction flag.
    const long flags = round == 0 ? 0xcd5 : (round * 0x9e3779b1L >> 7) & 0x8d5;
    check_masks(flags);
    check_others(flags);
  }

  // Of long output, the end is kept. /dev/null takes a buffer that can't be read.
  static char text[6000];
  memset(text, 'a', 3000);
  memset(text + 3000, 'b', 3000);
  const struct iovec halves[] = {{text, 1000}, {text + 1000, 5000}};
  CHECK(call(0, SYS_write, STDOUT_FILENO, 8, 100, 0, 0) == 100);
  CHECK(writev(STDOUT_FILENO, halves, 2) == sizeof text);
}
