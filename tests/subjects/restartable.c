// SPDX-License-Identifier: MIT
// restartable ROUNDS [calls | long | pause]: threads on one CPU bump a counter with no lock, in a
// restartable sequence. One of them can use a sequence that calls an instruction of its own, or one
// with 1500 branches. `pause` tries the sequence, and raises SIGWINCH, before they start.
#include <pthread.h>
#include <sched.h>
#include <sys/rseq.h>

#include "subject.h"

enum { thread_count = 3 };

static int rounds;
static long counter;

// The pause inside invites preemption.
#define TRY_TO_BUMP(name, extra)                                                             \
  static int name(void) {                                                                    \
    struct rseq* area = (struct rseq*)((char*)__builtin_thread_pointer() + __rseq_offset);   \
    asm goto(                                                                                \
        ".pushsection .data; .balign 32; 9: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;" \
        "mov %%rsp, %%rdx; lea 9b(%%rip), %%rax; mov %%rax, %0;"                             \
        "1: mov %1, %%rax; mov $3, %%ecx; 3: pause; loop 3b;" extra                          \
        "inc %%rax; mov %%rax, %1; 2:"                                                       \
        ".pushsection .text.unlikely; .long 0x53053053;"                                     \
        "4: mov %%rdx, %%rsp; jmp %l[aborted]; .popsection"                                  \
        :                                                                                    \
        : "m"(area->rseq_cs), "m"(counter)                                                   \
        : "rax", "rcx", "rdx", "memory"                                                      \
        : aborted);                                                                          \
    return 1;                                                                                \
  aborted:                                                                                   \
    return 0;                                                                                \
  }

TRY_TO_BUMP(try_plainly, "")
TRY_TO_BUMP(try_with_call, "lea -128(%%rsp), %%rsp; call 5f; 5: mov %%rdx, %%rsp;")
TRY_TO_BUMP(try_at_length, "mov $1500, %%ecx; 5: loop 5b;")

static int (*odd_attempt)(void) = try_plainly;

static void* bump(void* is_odd) {
  for (int done = 0; done < rounds;) {
    if (is_odd ? odd_attempt() : try_plainly()) {
      ++done;
    } else {
      usleep(200);
    }
  }
  return NULL;
}

int main(int count, char** arguments) {
  rounds = count > 1 ? atoi(arguments[1]) : 20;
  CHECK(__rseq_size > 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  const char* variant = count > 2 ? arguments[2] : "";
  if (strcmp(variant, "calls") == 0) odd_attempt = try_with_call;
  if (strcmp(variant, "long") == 0) odd_attempt = try_at_length;
  if (strcmp(variant, "pause") == 0) {
    try_plainly();
    counter = 0;
    raise(SIGWINCH);
  }
  pthread_t threads[thread_count];
  for (int i = 0; i < thread_count; ++i)
    CHECK(pthread_create(&threads[i], NULL, bump, i == 1 ? arguments : NULL) == 0);
  for (int i = 0; i < thread_count; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(counter == (long)thread_count * rounds);
}
