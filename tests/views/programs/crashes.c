/* SPDX-License-Identifier: MIT */
/* Dies in the way that its argument names. Tests find lines by the words after "at:". */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static void (*volatile callback)(void);
static int* volatile nowhere;
static volatile int counter;

APART void parse_name(uintptr_t wrong) {
  ((volatile uintptr_t*)__builtin_frame_address(0))[1] = wrong;
} /* at: smashed return */

APART void dispatch(uintptr_t wrong) {
  parse_name(wrong); /* at: smashed call */
  counter++;
}

APART void hijacked(void) {
  *nowhere = 1; /* at: hijacked */
}

APART void overflow(size_t size) {
  char name[8];
  for (volatile char* at = name; size-- > 0;) *at++ = 'A';
}

APART void notify(void) {
  callback(); /* at: callback */
  counter++;
}

static inline __attribute__((always_inline)) void store(int value) {
  *nowhere = value; /* at: store */
}

APART void update(void) {
  store(1); /* at: update */
}

APART void recurse(void) {
  volatile char room[4096];
  room[0] = 1;
  if (counter >= 0) recurse();
  counter += room[0];
}

APART void on_crash(int number) {
  counter = number;
  abort(); /* at: handler */
}

APART void give_up(int number) {
  signal(number, SIG_DFL);
}

APART void raise_again(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

APART void leave(int number) {
  _exit(number);
}

static void install(const char* handler) {
  if (!strcmp(handler, "abort")) signal(SIGSEGV, on_crash);
  if (!strcmp(handler, "return")) signal(SIGSEGV, give_up);
  if (!strcmp(handler, "raise")) signal(SIGSEGV, raise_again);
  if (!strcmp(handler, "exit")) signal(SIGSEGV, leave);
}

APART void* exit_from_thread(void* unused) {
  exit(3); /* at: exit */
  return unused;
}

APART void* notify_from_thread(void* unused) {
  notify();
  return unused;
}

static void run_in_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, body, argument);
  pthread_join(thread, NULL);
}

APART void* unload(void* library) {
  dlclose(library); /* at: unload */
  return NULL;
}

APART void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  callback = (void (*)(void))dlsym(library, "first_work");
  return library;
}

APART void use_unloaded(const char* user, const char* path) {
  run_in_thread(unload, load(path));
  if (!strcmp(user, "later-thread")) run_in_thread(notify_from_thread, NULL);
  if (!strcmp(user, "signal") && signal(SIGUSR1, (void (*)(int))callback) != SIG_ERR)
    raise(SIGUSR1);
  notify();
}

APART void* spin(void* unused) {
  for (;;) counter++; /* at: spin */
  return unused;
}

/* Asks the recorder, its parent, for a snapshot while one thread spins and another waits. */
APART void hang(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pthread_t thread;
  pthread_create(&thread, NULL, spin, NULL);
  while (counter < 100) usleep(1000);
  kill(getppid(), SIGUSR1);
  for (;;) pause();
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (argc > 2) install(argv[2]);
  if (!strcmp(way, "smash")) dispatch(0x4141414141);
  if (!strcmp(way, "non-canonical")) dispatch(0x4141414141414141);
  if (!strcmp(way, "hijack")) dispatch((uintptr_t)hijacked);
  if (!strcmp(way, "protector")) overflow(24); /* at: protected call */
  if (!strcmp(way, "null-call")) notify();
  if (!strcmp(way, "null-store")) update();
  if (!strcmp(way, "recursion")) recurse();
  if (!strcmp(way, "assert")) assert(argc == 99); /* at: assert */
  if (!strcmp(way, "unloaded")) use_unloaded(argv[2], argv[3]);
  if (!strcmp(way, "overrun")) overflow(1 << 20);
  if (!strcmp(way, "exit")) run_in_thread(exit_from_thread, NULL);
  if (!strcmp(way, "kill")) raise(SIGKILL);                               /* at: kill */
  if (!strcmp(way, "division")) counter = argc / counter;                 /* at: division */
  if (!strcmp(way, "null-string")) counter = (int)strlen((char*)nowhere); /* at: null string */
  if (!strcmp(way, "hang")) hang();
  return 0;
}
