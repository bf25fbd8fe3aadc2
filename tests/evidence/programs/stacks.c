/* SPDX-License-Identifier: MIT */
/* Fails at the end of the kind of stack that its argument names. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("")

static int* volatile nowhere;
static void (*volatile no_function)(void);
static volatile int counter;

/* Pushes the calls so far out of a small ring. */
FRAME static void crash(void) {
  for (counter = 0; counter < 100; ++counter) continue;
  *nowhere = 1;
}

FRAME static void jumps_to_crash(void) {
  ++counter;
  crash();
}

FRAME static void plain(void) {
  jumps_to_crash();
  STAY();
}

FRAME static void large_frame(void) {
  char room[1 << 20];
  __asm__ volatile("" : : "r"(room) : "memory");
  crash();
  STAY();
}

FRAME static void data_on_stack(void) {
  volatile uint32_t secret[16];
  for (int i = 0; i < 16; ++i) secret[i] = 0x5ec2e75e;
  crash();
  counter = (int)secret[0];
}

FRAME static int compare(const void* a, const void* b) {
  crash();
  return a < b;
}

FRAME static void callback(void) {
  int numbers[4] = {0};
  qsort(numbers, 4, sizeof *numbers, compare);
}

FRAME static void null_call(void) {
  no_function();
  STAY();
}

FRAME static void on_fault(int signal) {
  counter = signal;
  abort();
}

FRAME static void on_signal(int signal) {
  counter = signal;
  crash();
  STAY();
}

static void handle(int signal, void (*handler)(int), int flags) {
  static char room[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
  sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

FRAME static void nested_handlers(void) {
  handle(SIGSEGV, on_fault, SA_ONSTACK | SA_SIGINFO);
  handle(SIGUSR1, on_signal, 0);
  close(1000); /* A failure, for the test of the 32-bit numbers of calls. */
  raise(SIGUSR1);
  STAY();
}

FRAME static void handled_null_call(void) {
  handle(SIGSEGV, on_fault, SA_ONSTACK);
  null_call();
  STAY();
}

FRAME static void recurse(void) {
  if (counter == 0) recurse();
  STAY();
}

FRAME static void overflow(void) {
  setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
  recurse();
  STAY();
}

FRAME static void* overflow_thread(void* unused) {
  handle(SIGSEGV, on_fault, SA_ONSTACK);
  recurse();
  return unused;
}

FRAME static void handled_overflow_in_thread(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_create(&thread, &attributes, overflow_thread, NULL);
  pthread_join(thread, NULL);
}

FRAME static void smash(void) {
  memset(__builtin_frame_address(0), 'A', 256);
  crash();
  STAY();
}

FRAME static void smashed(void) {
  smash();
  STAY();
}

/* Code with a frame pointer and nothing else, which calls its argument. */
FRAME static void generated_code(void) {
  static const unsigned char code_64[] = {0x55, 0x48, 0x89, 0xe5, 0x50, 0x50, 0xff, 0xd7};
  static const unsigned char code_32[] = {0x55, 0x89, 0xe5, 0x50, 0x50, 0xff, 0x55, 0x08};
  void* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, sizeof(void*) == 8 ? code_64 : code_32, sizeof code_64);
  void (*function)(void (*)(void));
  memcpy(&function, &code, sizeof code);
  function(plain);
  STAY();
}

FRAME static void coroutine(void) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  makecontext(&context, plain, 0);
  setcontext(&context);
}

FRAME static void wait_for_nothing(void) {
  struct epoll_event event;
  /* Any failure shows that the wait was disturbed. */
  if (epoll_wait(epoll_create1(0), &event, 1, -1) != 0) _exit(9);
}

FRAME static void* sleeper(void* unused) {
  wait_for_nothing();
  STAY();
  return unused;
}

/* Whoever runs this ends it, once both threads sleep. */
FRAME static void sleeping_threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, sleeper, NULL);
  pthread_join(thread, NULL);
  STAY();
}

FRAME static void spin(void) {
  for (;;) ++counter;
}

FRAME static void busy(void) {
  raise(SIGCHLD); /* Tells the tracer that it is about to spin. */
  spin();
  STAY();
}

FRAME static void give_up(void) {
  exit(3);
}

#define CASE(name) {#name, name}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(plain),
               CASE(large_frame),
               CASE(data_on_stack),
               CASE(callback),
               CASE(null_call),
               CASE(nested_handlers),
               CASE(handled_null_call),
               CASE(overflow),
               CASE(handled_overflow_in_thread),
               CASE(smashed),
               CASE(generated_code),
               CASE(coroutine),
               CASE(sleeping_threads),
               CASE(busy),
               CASE(give_up)};
  for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; ++i)
    if (strcmp(argv[1], cases[i].name) == 0) cases[i].run();
  return 1;
}
