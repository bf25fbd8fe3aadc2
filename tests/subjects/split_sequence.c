// SPDX-License-Identifier: MIT
// A restartable sequence is aborted, although its descriptor is loaded in one region of translated
// code and announced in the next, far from the abort signature.
#include <sys/rseq.h>
#include <sys/time.h>

#include "subject.h"

volatile int rung;

// Waits inside the sequence for the handler. The load through gs is what ends the region.
int wait_until_aborted(struct rseq* area);
asm(".pushsection .data; .balign 32; 9: .long 0, 0; .quad 1f, 2f - 1f, 3f; .popsection;"
    ".pushsection .text; .balign 4096;"
    "wait_until_aborted: lea 9b(%rip), %rax; mov %gs:(%rdi), %rcx; mov %rax, 8(%rdi);"
    "1: cmpl $0, rung(%rip); je 1b; 2: xor %eax, %eax; ret;"
    ".skip 8192; .long 0x53053053; 3: mov $1, %eax; ret; .popsection");

static void ring(int number) {
  rung = number;
}

int main(void) {
  CHECK(__rseq_size > 0 && signal(SIGALRM, ring) != SIG_ERR);
  const struct itimerval often = {{0, 20000}, {0, 20000}};
  CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
  // A signal that comes just before the sequence lets it run to its end.
  int aborted = 0;
  for (int tries = 0; tries < 20 && !aborted; ++tries) {
    rung = 0;
    aborted = wait_until_aborted((struct rseq*)((char*)__builtin_thread_pointer() + __rseq_offset));
  }
  CHECK(aborted);
}
