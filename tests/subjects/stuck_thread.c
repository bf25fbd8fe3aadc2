// SPDX-License-Identifier: MIT
// One thread is in a system call that no signal interrupts and that only the other thread can end.
// Meanwhile the other does what makes the tracer halt all threads.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "subject.h"

enum { page = 4096, signals = 40 };

static volatile int handled;

static void count_signal(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  handled = handled + 1;
}

static void* send_missing_page(void* missing) {
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], missing, 1) == 1);
  return NULL;
}

int main(void) {
  const int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
  struct uffdio_api version = {.api = UFFD_API};
  CHECK(faults >= 0 && ioctl(faults, UFFDIO_API, &version) == 0);
  void* missing = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct uffdio_register served = {{(uintptr_t)missing, page}, UFFDIO_REGISTER_MODE_MISSING, 0};
  CHECK(ioctl(faults, UFFDIO_REGISTER, &served) == 0);

  pthread_t thread;
  struct uffd_msg fault;
  CHECK(pthread_create(&thread, NULL, send_missing_page, missing) == 0);
  CHECK(read(faults, &fault, sizeof fault) == sizeof fault);

  // A frequent signal gets a detour, which sigaction ends.
  handle(SIGUSR1, count_signal, 0);
  for (int sent = 0; sent < signals; ++sent) raise(SIGUSR1);
  handle(SIGUSR1, count_signal, 0);
  CHECK(handled == signals);
  // This takes a child process out of the shared translations.
  char* code = (char*)count_signal - (uintptr_t)count_signal % page;
  CHECK(mprotect(code, page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);

  struct uffdio_zeropage supply = {served.range, 0, 0};
  CHECK(ioctl(faults, UFFDIO_ZEROPAGE, &supply) == 0 && pthread_join(thread, NULL) == 0);
}
