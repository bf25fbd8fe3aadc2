/* SPDX-License-Identifier: MIT */
/* One request in a thousand is slow. */
#include <stdio.h>
#include <unistd.h>

static int cache[1000];

__attribute__((noinline)) static int ask_database(int key) {
  usleep(80000);
  return key + 1;
}

__attribute__((noinline)) static int look_up(int key) {
  if (cache[key] == 0) cache[key] = ask_database(key);
  return cache[key];
}

__attribute__((noinline)) int handle_request(int number, char* reply, size_t size) {
  return snprintf(reply, size, "%d", look_up(number % 1000));
}

int main(void) {
  char reply[16];
  for (int key = 0; key < 1000; key++) cache[key] = key == 617 ? 0 : key + 1;
  for (int number = 0; number < 1000; number++) handle_request(number, reply, sizeof reply);
  return 0;
}
