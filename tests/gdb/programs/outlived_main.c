// SPDX-License-Identifier: MIT
// The main thread leaves first; the other one then calls alone(), and ends the process with 5.
#include <pthread.h>
#include <stdlib.h>

static pthread_t first;
int status = 5;

void alone(void) {}

static void* outlive(void* unused) {
  pthread_join(first, NULL);
  alone();
  exit(status);
  return unused;
}

int main(void) {
  pthread_t second;
  first = pthread_self();
  pthread_create(&second, NULL, outlive, NULL);
  pthread_exit(NULL);
}
