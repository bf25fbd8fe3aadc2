// SPDX-License-Identifier: MIT
// Threads that compute, sleep and take signals until standard input ends.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "subject.h"

static volatile int ending;

static void on_alarm(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
}

static void* compute(void* unused) {
  while (!ending) {
    CHECK(work(1000) == 499500);
    usleep(50);
  }
  return unused;
}

static void* end_at_once(void* unused) {
  return unused;
}

static void* start_threads(void* unused) {
  while (!ending) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_at_once, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    usleep(2000);
  }
  return unused;
}

int main(void) {
  handle(SIGALRM, on_alarm, SA_RESTART);
  pthread_t threads[3];
  for (int i = 0; i < 3; ++i) {
    CHECK(pthread_create(&threads[i], NULL, i == 0 ? start_threads : compute, NULL) == 0);
  }
  sigset_t all;
  sigset_t kept;
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
  const struct itimerval timer = {{0, 20000}, {0, 20000}};
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0 && write(1, "+", 1) == 1);

  // This call fails if anything wakes the thread.
  const int waiter = epoll_create1(0);
  struct epoll_event input = {.events = EPOLLIN};
  CHECK(epoll_ctl(waiter, EPOLL_CTL_ADD, 0, &input) == 0 && epoll_wait(waiter, &input, 1, -1) == 1);
  CHECK(pthread_sigmask(SIG_SETMASK, NULL, &kept) == 0 && sigismember(&kept, SIGTRAP));
  ending = 1;
  for (int i = 0; i < 3; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}
