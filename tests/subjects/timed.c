// SPDX-License-Identifier: MIT
// timed WHAT COUNT: does things whose times can be checked.
#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>

#include "subject.h"

static long count;

static long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Each call has the time just before it as an argument, which the kernel ignores.
static void* tell_times(void* unused) {
  for (long round = 0; round < count; ++round) syscall(SYS_getppid, now_ns(), round, 3, 4, 5, 6);
  return unused;
}

static void tell_times_everywhere(void) {
  pthread_t other;
  const pid_t child = fork();
  if (child != 0) CHECK(pthread_create(&other, NULL, tell_times, NULL) == 0);
  tell_times(NULL);
  if (child != 0) CHECK(pthread_join(other, NULL) == 0 && exit_status_of(child) == 0);
}

// It takes so few branches that its buffer seldom fills.
static void sleep_and_spin(void) {
  for (long round = 0; round < count; ++round) {
    usleep(12000);
    for (const long end = now_ns() + 8000000; now_ns() < end;)
      __asm__ volatile(".rept 1000; lfence; pause; .endr");
  }
}

static __attribute__((noipa)) long one_more(long number) {
  return number + 1;
}

// The clock is read before and after each stretch of calls, and told of at the end.
static void call_often(void) {
  enum { readings = 3 };
  long read_ns[readings];
  for (int reading = 0; reading < readings; ++reading) {
    for (long done = 0; done < count;) done = one_more(done);
    read_ns[reading] = now_ns();
  }
  syscall(SYS_getppid, read_ns[0], read_ns[1], read_ns[2], one_more, 0, 0);
}

static void on_signal(int number, siginfo_t* info, void* context) {
  (void)info, (void)context;
  if (number == SIGALRM) return;
  tell_times(NULL);
  _exit(0);
}

int main(int argument_count, char** arguments) {
  const char* what = arguments[1];
  char byte = 0;
  count = argument_count > 2 ? atol(arguments[2]) : 0;
  handle(SIGALRM, on_signal, 0);
  handle(SIGILL, on_signal, 0);
  if (strcmp(what, "tell") == 0) tell_times(NULL);
  if (strcmp(what, "tell_everywhere") == 0) tell_times_everywhere();
  if (strcmp(what, "call") == 0) call_often();
  if (strcmp(what, "spin") == 0) sleep_and_spin();
  if (strcmp(what, "wait") == 0) CHECK(write(1, &byte, 1) == 1 && read(0, &byte, 1) == 0);
  if (strcmp(what, "alarm") == 0) {
    ualarm(20000, 100000);
    pause();
    ualarm(0, 0);
  }
  if (strcmp(what, "fault") == 0) {
    syscall(SYS_getppid);
    __builtin_trap();
  }
  if (strcmp(what, "no_counter") == 0) {
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    for (long round = 0; round < count; ++round) syscall(SYS_getppid);
  }
}
