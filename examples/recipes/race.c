/* SPDX-License-Identifier: MIT */
/* One thread clears a pointer between the other's check and its use. */
#include <pthread.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int first_limit = 100;
static int* volatile limit = &first_limit;
static int checked, cleared; /* These two events only make the bad luck certain. */
static eventfd_t count;

__attribute__((noinline)) static void drop_settings(void) {
  limit = NULL;
}

static void* reload(void* unused) {
  eventfd_read(checked, &count);
  drop_settings();
  eventfd_write(cleared, 1);
  pause();
  return unused;
}

__attribute__((noinline)) static int read_limit(void) {
  if (limit == NULL) return 0;
  eventfd_write(checked, 1);
  eventfd_read(cleared, &count);
  return *limit;
}

int main(void) {
  pthread_t reloader;
  checked = eventfd(0, 0);
  cleared = eventfd(0, 0);
  pthread_create(&reloader, NULL, reload, NULL);
  return read_limit() != first_limit;
}
