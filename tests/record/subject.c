/* SPDX-License-Identifier: MIT */
/*
 * The program that the tests record. It obeys one-letter orders from standard input, so that a test
 * knows where it is without waiting, and has no C library, so that stepping it is quick.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

static long call(long number, long a, long b, long c, long d) {
  register long r10 __asm__("r10") = d;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10)
                   : "rcx", "r11", "memory");
  return number;
}

static void put(const char* text) {
  long size = 0;
  while (text[size]) ++size;
  call(SYS_write, 1, (long)text, size, 0);
}

static void put_number(unsigned long number) {
  char digits[22];
  char* first = digits + sizeof digits;
  *--first = 0;
  *--first = '\n';
  do *--first = (char)('0' + number % 10);
  while (number /= 10);
  put(first);
}

/* Takes one backward branch exactly `count` times. */
static void loop(long count) {
  __asm__ volatile("1: dec %0; jns 1b" : "+r"(count));
}

/* Branches that compress badly. */
static void wander(long count) {
  static unsigned long state = 1;
  for (; count > 0; --count) {
    state = state * 6364136223846793005UL + 1;
    loop((long)(state >> 62));
  }
}

struct kernel_action {
  void (*handler)(int);
  unsigned long flags;
  void (*restorer)(void);
  unsigned long mask;
};

void return_from_handler(void);
__asm__("return_from_handler: mov $15, %eax; syscall");

static void set_handler(int signal, void (*handler)(int)) {
  const long has_restorer = 0x04000000;
  const struct kernel_action action = {handler, SA_RESTART | has_restorer, return_from_handler, 0};
  call(SYS_rt_sigaction, signal, (long)&action, 0, 8);
}

static volatile int caught;

static void note_signal(int signal) {
  caught = signal;
  put("caught\n");
}

/* As an editor does. */
static void tidy_and_stop(int signal) {
  put("tidied\n");
  set_handler(signal, SIG_DFL);
  call(SYS_kill, call(SYS_getpid, 0, 0, 0, 0), signal, 0, 0);
}

static void put_inherited_state(char** strings) {
  for (int list = 0; list < 2; ++list, ++strings)
    for (; *strings; ++strings) put(*strings), put("|");
  for (long fd = 0; fd < 64; ++fd)
    if (call(SYS_fcntl, fd, F_GETFD, 0, 0) >= 0) put_number(fd);
  unsigned long ignored = 0;
  for (long signal = 1; signal <= 64; ++signal) {
    struct kernel_action action = {0};
    call(SYS_rt_sigaction, signal, 0, (long)&action, 8);
    ignored = ignored * 2 + (action.handler == SIG_IGN);
  }
  unsigned long blocked = 0;
  struct rlimit descriptors = {0};
  struct itimerval alarm = {0};
  call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&blocked, 8);
  call(SYS_getrlimit, RLIMIT_NOFILE, (long)&descriptors, 0, 0);
  call(SYS_getitimer, ITIMER_REAL, (long)&alarm, 0, 0);
  put_number(ignored);
  put_number(blocked);
  put_number(descriptors.rlim_cur);
  put_number(alarm.it_value.tv_sec > 0);
  put_number(call(SYS_personality, 0xffffffff, 0, 0, 0));
  put_number(call(SYS_umask, 0, 0, 0, 0));
}

static void run_children(long count) {
  for (; count > 0; --count) {
    if (call(SYS_fork, 0, 0, 0, 0) == 0) loop(10), call(SYS_exit, 0, 0, 0, 0);
    call(SYS_wait4, -1, 0, 0, 0);
  }
}

static void (*volatile callback)(void);

__attribute__((noinline)) void call_through_null(void) {
  callback();
  put("survived\n");
}

static void obey(char order, char** arguments) {
  switch (order) {
    case 'i':
      put_number(call(SYS_getpid, 0, 0, 0, 0));
      break;
    case 'p':
      put("pong\n");
      break;
    case 'e':
      put_inherited_state(arguments);
      break;
    case 'l':
      loop(1000);
      break;
    case 'w':
      wander(2000);
      break;
    case 'f':
      run_children(20);
      break;
    case 'h':
      set_handler(SIGINT, note_signal), set_handler(SIGTERM, note_signal);
      break;
    case 't':
      set_handler(SIGTSTP, tidy_and_stop);
      break;
    case 'b':
      for (put("busy\n"); !caught;) wander(1);
      break;
    case 'c':
      call_through_null();
      break;
    case 'x':
      call(SYS_execve, (long)arguments[1], (long)(arguments + 1), 0, 0);
      break;
    case 'd': /* Becomes a daemon. */
      if (call(SYS_fork, 0, 0, 0, 0) != 0) call(SYS_exit, 5, 0, 0, 0);
      break;
    case 'q':
      call(SYS_exit, 7, 0, 0, 0);
      break;
    default:
      break;
  }
}

void start(char** stack) {
  call(SYS_prctl, PR_SET_PTRACER, (long)PR_SET_PTRACER_ANY, 0, 0);
  for (char order = 0; call(SYS_read, 0, (long)&order, 1, 0) == 1;) obey(order, stack + 1);
  call(SYS_exit, 0, 0, 0, 0);
}

__asm__(".globl _start; _start: mov %rsp, %rdi; call start");
