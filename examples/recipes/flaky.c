/* SPDX-License-Identifier: MIT */
/* A test that fails if an earlier run has left its file behind. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) static int fall_back_to_read_only(void) {
  return open("flaky.lock", O_RDONLY);
}

__attribute__((noinline)) static int open_store(void) {
  int store = open("flaky.lock", O_CREAT | O_EXCL | O_WRONLY, 0600);
  if (store < 0) store = fall_back_to_read_only();
  return store;
}

int main(void) {
  const int passed = write(open_store(), "x", 1) == 1;
  puts(passed ? "ok" : "FAILED");
  return !passed;
}
