// SPDX-License-Identifier: MIT
// Threads on one CPU bump a counter with no lock, in a restartable sequence.
#include <pthread.h>
#include <sched.h>
#include <sys/rseq.h>

#include "subject.h"

enum { thread_count = 3, rounds = 20 };

static long counter;

// The pause inside invites preemption.
static int try_to_bump(void) {
  struct rseq* area = (struct rseq*)((char*)__builtin_thread_pointer() + __rseq_offset);
  asm goto(
      ".pushsection .data; .balign 32; 9: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;"
      "lea 9b(%%rip), %%rax; mov %%rax, %0;"
      "1: mov %1, %%rax; mov $3, %%ecx; 3: pause; loop 3b; inc %%rax; mov %%rax, %1; 2:"
      ".pushsection .text.unlikely; .long 0x53053053; 4: jmp %l[aborted]; .popsection"
      :
      : "m"(area->rseq_cs), "m"(counter)
      : "rax", "rcx", "memory"
      : aborted);
  return 1;
aborted:
  return 0;
}

static void* bump(void* unused) {
  for (int done = 0; done < rounds;) {
    if (try_to_bump()) {
      ++done;
    } else {
      usleep(200);
    }
  }
  return unused;
}

int main(void) {
  CHECK(__rseq_size > 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  pthread_t threads[thread_count];
  for (int i = 0; i < thread_count; ++i) CHECK(pthread_create(&threads[i], NULL, bump, NULL) == 0);
  for (int i = 0; i < thread_count; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(counter == thread_count * rounds);
}
