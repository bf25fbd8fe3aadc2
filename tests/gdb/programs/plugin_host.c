// SPDX-License-Identifier: MIT
// Loads, calls and unloads the library that its argument names, twice.
#include <dlfcn.h>

int main(int argc, char** argv) {
  int sum = 0;
  for (int round = 0; round < argc; ++round) {
    void* library = dlopen(argv[1], RTLD_NOW);
    int (*entry)(int) = (int (*)(int))dlsym(library, "plugin_entry");
    sum += entry(round);
    dlclose(library);
  }
  return sum;
}
