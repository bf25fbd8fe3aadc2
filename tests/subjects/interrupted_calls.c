// SPDX-License-Identifier: MIT
// System calls restart, fail with EINTR or sleep on, as they do untraced.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "subject.h"

static int ends[2];
static volatile int alarms;

static void on_alarm(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  if (++alarms == 3) CHECK(write(ends[1], "x", 1) == 1);
}

static void set_timer(long microseconds) {
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

int main(void) {
  char byte = 0;
  CHECK(pipe(ends) == 0);
  handle(SIGALRM, on_alarm, SA_RESTART);
  set_timer(20000);
  CHECK(read(ends[0], &byte, 1) == 1 && alarms >= 3);
  handle(SIGALRM, on_alarm, 0);
  CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);

  // With every other signal blocked, the wait has a mask of its own.
  sigset_t all;
  sigset_t all_but_alarm;
  sigfillset(&all);
  all_but_alarm = all;
  sigdelset(&all_but_alarm, SIGALRM);
  CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
  CHECK(sigsuspend(&all_but_alarm) == -1 && errno == EINTR);
  set_timer(0);
  CHECK(sigprocmask(SIG_UNBLOCK, &all, &all_but_alarm) == 0);
  CHECK(sigismember(&all_but_alarm, SIGALRM) && sigismember(&all_but_alarm, SIGTRAP));

  // An ignored signal wakes a traced thread, but must not end its wait.
  if (fork() == 0) _exit(usleep(10000));
  struct epoll_event ready;
  CHECK(epoll_wait(epoll_create1(0), &ready, 1, 100) == 0);
}
