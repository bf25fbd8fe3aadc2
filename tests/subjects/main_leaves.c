// SPDX-License-Identifier: MIT
// The main thread ends first. The other then calls `later`.
#include <pthread.h>

#include "subject.h"

static pthread_t main_thread;

static __attribute__((noinline)) int later(void) {
  return work(10) == 45 ? 0 : 1;
}

static void* outlive(void* unused) {
  pthread_join(main_thread, NULL);
  // The signal tells the tracer that the main thread is gone, and where the function is.
  CHECK(pthread_sigqueue(pthread_self(), SIGWINCH, (union sigval){.sival_ptr = (void*)later}) == 0);
  _exit(later() + later());
  return unused;
}

int main(void) {
  main_thread = pthread_self();
  pthread_t other;
  CHECK(pthread_create(&other, NULL, outlive, NULL) == 0);
  syscall(SYS_exit, 0);
}
