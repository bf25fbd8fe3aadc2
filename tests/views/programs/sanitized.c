/* SPDX-License-Identifier: MIT */
/* Does what its argument names, for a sanitizer to find. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static int* volatile nowhere;

__attribute__((noipa)) int misbehave(const char* way, char* block, int size) {
  if (!strcmp(way, "overrun")) block[size] = 1;           /* at: overrun */
  if (!strcmp(way, "memset")) memset(block, 0, size + 1); /* at: memset */
  if (!strcmp(way, "overflow")) return INT_MAX + size;    /* at: overflow */
  if (!strcmp(way, "null")) nowhere[4] = 1;               /* at: null */
  return 0;
}

int main(int argc, char** argv) {
  char* block = malloc(8);
  const int status = argc > 1 && misbehave(argv[1], block, 8);
  free(block);
  return status;
}
