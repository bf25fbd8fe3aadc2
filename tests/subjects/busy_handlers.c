// SPDX-License-Identifier: MIT
// busy_handlers [ROUNDS [pause]]: takes so many signals that translated code enters and leaves
// their handlers by itself, and checks that contexts, masks and actions are the program's own
// throughout.
#include <setjmp.h>
#include <ucontext.h>

#include "subject.h"

static enum { plainly, by_editing, by_nesting, by_jumping } way_out;
static volatile int handled;
static sigjmp_buf escape;
static char other_stack[1 << 16];
static const uint64_t segv = 1 << (SIGSEGV - 1), usr1 = 1 << (SIGUSR1 - 1);

static uint64_t change_mask(int how, uint64_t set) {
  uint64_t old = 1;
  CHECK(syscall(SYS_rt_sigprocmask, how, &set, &old, sizeof set) == 0);
  return old;
}

// Returns what the handler has left in r10.
static long strike(void) {
  const long pid = getpid();
  register long r10 asm("r10") = 0x1010;
  long number = SYS_kill;
  char carry = 0;
  asm volatile("stc; syscall; setc %[carry]"
               : "+a"(number), "+r"(r10), [carry] "=q"(carry)
               : "D"(pid), "S"(SIGUSR1)
               : "rcx", "r11", "memory", "cc");
  CHECK(number == 0 && carry);
  return r10;
}

static void on_inner(int number, siginfo_t* info, void* context) {
  (void)info;
  CHECK(number == SIGUSR2 && in_text(((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP]));
  ++handled;
}

static void on_signal(int number, siginfo_t* info, void* context) {
  greg_t* regs = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(number == SIGUSR1 && info->si_pid == getpid());
  CHECK(in_text(regs[REG_RIP]) && regs[REG_RCX] == regs[REG_RIP]);
  CHECK((uintptr_t)context - (uintptr_t)other_stack < sizeof other_stack);
  CHECK((change_mask(SIG_BLOCK, 0) & (segv | usr1)) == (segv | usr1));
  ++handled;
  if (way_out == by_editing) regs[REG_R10] += 1;
  if (way_out == by_nesting) raise(SIGUSR2);
  if (way_out == by_jumping) siglongjmp(escape, 1);
}

static void strike_often(int rounds) {
  way_out = plainly;
  handled = 0;
  for (int round = 0; round < rounds; ++round) CHECK(strike() == 0x1010);
  CHECK(handled == rounds && change_mask(SIG_BLOCK, 0) == 0);
}

static void leave_in_other_ways(void) {
  way_out = by_editing;
  CHECK(strike() == 0x1011);
  way_out = by_nesting;
  for (handled = 0; handled < 40;) strike();
  way_out = by_jumping;
  if (sigsetjmp(escape, 1) == 0) CHECK(strike() == 0);
  way_out = plainly;

  // The frame holds the program's mask, and the handler runs with that of sigsuspend.
  CHECK(change_mask(SIG_BLOCK, segv | usr1) == 0);
  sigset_t all_but_one;
  sigfillset(&all_but_one);
  sigdelset(&all_but_one, SIGUSR1);
  CHECK(raise(SIGUSR1) == 0 && sigsuspend(&all_but_one) == -1);
  CHECK(change_mask(SIG_SETMASK, 0) == (segv | usr1));
}

static void on_lost_stack(int number) {
  _exit(number);
}

static void expect_own_handler(void) {
  struct sigaction seen;
  CHECK(sigaction(SIGUSR1, NULL, &seen) == 0 && seen.sa_sigaction == on_signal);
}

int main(int count, char** arguments) {
  const stack_t stack = {other_stack, 0, sizeof other_stack};
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaddset(&action.sa_mask, SIGSEGV);
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
  CHECK(signal(SIGSEGV, on_lost_stack) != SIG_ERR);
  handle(SIGUSR2, on_inner, 0);
  strike_often(count > 1 ? atoi(arguments[1]) : 20);
  if (count > 2) raise(SIGWINCH);
  leave_in_other_ways();
  expect_own_handler();

  strike_often(40);
  const pid_t child = fork();
  if (child == 0) {
    expect_own_handler();
    strike_often(20);
    // A handler that the kernel can't enter.
    const stack_t unmapped = {(void*)4096, 0, sizeof other_stack};
    CHECK(sigaltstack(&unmapped, NULL) == 0);
    _exit(strike() != 0);
  }
  CHECK(exit_status_of(child) == SIGSEGV);
}
