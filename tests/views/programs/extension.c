/* SPDX-License-Identifier: MIT */
/* A native extension with a bug, for Python, Java and Node to load. */
#include <stddef.h>

static int* volatile nowhere;
static volatile int calls;

__attribute__((noipa)) void store_result(void) {
  *nowhere = 1; /* at: store */
}

void Java_Extension_run(void) {
  store_result();
  calls++;
}

void* napi_register_module_v1(void) {
  store_result();
  return NULL;
}
