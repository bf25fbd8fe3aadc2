// SPDX-License-Identifier: MIT
// sudden_deaths WORK ROUNDS: each round starts a process that does one kind of work over and over,
// and ends it at a random moment, in one of four ways.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <time.h>

#include "subject.h"

enum ending { by_kill, by_exit, by_exec, by_crash, ending_count };

static char* own_path;
static int ready[2];

static void* nothing(void* unused) {
  return unused;
}

static void on_signal(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
}

static void run_again(char* how) {
  char* arguments[] = {own_path, how, NULL};
  char* no_environment[] = {NULL};
  execve(own_path, arguments, no_environment);
}

static void* keep_working(void* work_name) {
  CHECK(write(ready[1], "", 1) == 1);
  for (;;) {
    pthread_t thread;
    if (strcmp(work_name, "threads") == 0) {
      if (pthread_create(&thread, NULL, nothing, NULL) == 0) pthread_join(thread, NULL);
    } else if (strcmp(work_name, "signals") == 0) {
      raise(SIGUSR1);
    } else if (strcmp(work_name, "execs") == 0) {
      run_again("pause");
    } else {
      const long child = syscall(SYS_fork);
      if (child == 0) _exit(0);
      waitpid((pid_t)child, NULL, 0);
    }
  }
}

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

// The time that starting took is a measure of how fast the source and the machine are.
static void wait_for_random_moment(long began, unsigned random) {
  char byte = 0;
  CHECK(read(ready[0], &byte, 1) == 1);
  usleep((now() - began) * (random % 1024) / 1024 >> (random >> 10) % 4);
}

static void be_victim(char* work_name, enum ending ending, long began, unsigned random) {
  pthread_t worker;
  CHECK(pthread_create(&worker, NULL, keep_working, work_name) == 0);
  if (ending == by_kill) pause();
  wait_for_random_moment(began, random);
  if (ending == by_exec) run_again("pause");
  if (ending == by_crash) __builtin_trap();
  _exit(0);
}

int main(int count, char** arguments) {
  if (count == 2) return pause();
  own_path = arguments[0];
  handle(SIGUSR1, on_signal, 0);
  unsigned seed = 1;
  for (int round = 0; round < atoi(arguments[2]); ++round) {
    const enum ending ending = round % ending_count;
    const unsigned random = rand_r(&seed);
    CHECK(pipe2(ready, O_CLOEXEC) == 0);
    const long began = now();
    const pid_t victim = fork();
    if (victim == 0) be_victim(arguments[1], ending, began, random);
    close(ready[1]);
    if (ending == by_kill) {
      wait_for_random_moment(began, random);
    } else {
      // The pipe is closed when it ends, and when it has called exec.
      struct pollfd closed = {ready[0], 0, 0};
      poll(&closed, 1, -1);
    }
    kill(victim, SIGKILL);
    CHECK(waitpid(victim, NULL, 0) == victim);
    close(ready[0]);
  }
}
