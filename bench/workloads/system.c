// SPDX-License-Identifier: MIT
// system KIND COUNT: does one kind of work with the kernel, many times over.
#include <asm/prctl.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void* map_pages(size_t bytes) {
  return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void map_data(void) {
  char* block = map_pages(1 << 20);
  block[0] = 1;
  mprotect(block, 4096, PROT_READ);
  munmap(block, 1 << 20);
}

static void make_code(void) {
  unsigned char* page = map_pages(8192);
  page[0] = 0xc3;  // ret
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  ((void (*)(void))page)();
}

static void block_signals(void) {
  sigset_t all;
  sigset_t old;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &old);
  sigprocmask(SIG_SETMASK, &old, NULL);
}

static void open_to_write(void) {
  close(open("system.tmp", O_WRONLY | O_CREAT, 0600));
}

static void ask_for_parent(void) {
  getppid();
}

static void on_signal(int number) {
  (void)number;
}

static void take_signal(void) {
  raise(SIGUSR1);
}

static void* do_nothing(void* unused) {
  return unused;
}

static void start_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, do_nothing, NULL);
  pthread_join(thread, NULL);
}

static void start_process(void) {
  if (fork() == 0) _exit(0);
  wait(NULL);
}

static void count_restartably(void) {
  static long counter;
  struct rseq* area = (void*)((char*)__builtin_thread_pointer() + __rseq_offset);
  asm volatile(
      ".pushsection __rseq_cs, \"aw\"; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f\n"
      ".popsection\n"
      "0: lea 3b(%%rip), %%rax; mov %%rax, %1\n"
      "1: mov %0, %%rax; inc %%rax; mov %%rax, %0\n"
      "2: jmp 5f; .long 0x53053053\n"
      "4: jmp 0b\n"
      "5:"
      : "+m"(counter), "=m"(area->rseq_cs)
      :
      : "rax", "cc", "memory");
}

static void count_through_gs(void) {
  asm volatile("incq %%gs:8" : : : "cc", "memory");
}

int main(int count, char** arguments) {
  static const struct {
    const char* name;
    void (*once)(void);
  } kinds[] = {{"map", map_data},       {"code", make_code},         {"mask", block_signals},
               {"open", open_to_write}, {"signal", take_signal},     {"thread", start_thread},
               {"fork", start_process}, {"rseq", count_restartably}, {"gs", count_through_gs},
               {"call", ask_for_parent}};
  static long segment[8];
  syscall(SYS_arch_prctl, ARCH_SET_GS, segment);
  signal(SIGUSR1, on_signal);
  for (size_t k = 0; count == 3 && k < sizeof kinds / sizeof *kinds; ++k) {
    if (strcmp(arguments[1], kinds[k].name) != 0) continue;
    for (long left = atol(arguments[2]); left > 0; --left) kinds[k].once();
    return 0;
  }
  return 2;
}
