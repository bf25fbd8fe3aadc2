// SPDX-License-Identifier: MIT
// restartable ROUNDS [calls]: threads on one CPU bump a counter with no lock, in a restartable
// sequence. If asked to, one of them uses a sequence that calls an instruction of its own.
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

static void* bump(void* calls) {
  for (int done = 0; done < rounds;) {
    if (calls ? try_with_call() : try_plainly()) {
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
  pthread_t threads[thread_count];
  for (int i = 0; i < thread_count; ++i)
    CHECK(pthread_create(&threads[i], NULL, bump, i == 1 && count > 2 ? arguments : NULL) == 0);
  for (int i = 0; i < thread_count; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(counter == (long)thread_count * rounds);
}
