// SPDX-License-Identifier: MIT
// Threads map, run and unmap code, and so take over each other's addresses.
#include <pthread.h>

#include "subject.h"

static void* generate(void* first) {
  for (int value = (int)(long)first; value < (int)(long)first + 150; ++value) {
    uint8_t* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code[0] = 0xb8;  // mov eax, value; ret
    memcpy(code + 1, &value, sizeof value);
    code[5] = 0xc3;
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    CHECK(((int (*)(void))code)() == value && munmap(code, 4096) == 0);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[6];
  for (long i = 0; i < 6; ++i)
    CHECK(pthread_create(&threads[i], NULL, generate, (void*)(i << 16)) == 0);
  for (int i = 0; i < 6; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}
