/* SPDX-License-Identifier: MIT */
/* A program whose counts export_test.sh knows. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile int sink;
static jmp_buf way_out;

/* Three instructions, one of them a branch. */
int leaf(int value);
__asm__(
    ".text; .globl leaf; .type leaf, @function\n"
    "leaf: .cfi_startproc; mov %edi, %eax; inc %eax; ret; .cfi_endproc\n"
    ".size leaf, . - leaf");

KEPT void rare(void) {
  ++sink;
}

KEPT void often(void) {
  --sink;
}

KEPT void never(void) {
  sink = 0;
}

KEPT int work(int rounds) {
  int total = 0;
  for (int round = 0; round < rounds; ++round) {
    total += leaf(round);
    if (round % 10 == 0)
      rare();
    else
      often();
  }
  return total;
}

KEPT void dive(int depth) {
  if (depth == 0) longjmp(way_out, 1);
  if (depth > 0) dive(depth - 1);
  ++sink;
}

/* The C library calls these two. */
KEPT void on_signal(int number) {
  sink = number;
}

KEPT void at_exit(void) {
  ++sink;
}

static void* replace_program(void* unused) {
  execl("/bin/true", "true", NULL);
  return unused;
}

/* With one argument it recurses deeply. With two, a second thread calls exec. */
int main(int count, char** arguments) {
  if (count > 5) never();
  pthread_t thread;
  if (count == 3 && pthread_create(&thread, NULL, replace_program, NULL) == 0) pause();
  atexit(at_exit);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  if (setjmp(way_out) == 0) dive(count == 2 ? 3000 : 3);
  printf("%d\n", work(1000));
  return arguments == NULL;
}
