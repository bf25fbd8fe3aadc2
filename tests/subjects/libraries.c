// SPDX-License-Identifier: MIT
// Two libraries take turns at one address.
#include <dlfcn.h>

#include "subject.h"

static void* call_into(const char* path, int expected) {
  void* library = dlopen(path, RTLD_NOW);
  CHECK(library != NULL);
  int (*answer)(void) = (int (*)(void))dlsym(library, "answer");
  CHECK(answer() == expected);
  CHECK(dlclose(library) == 0);
  return (void*)answer;
}

int main(void) {
  const void* first = call_into(PLUGIN_1, 1);
  CHECK(call_into(PLUGIN_2, 2) == first);
  CHECK(call_into(PLUGIN_1, 1) == first);
}
