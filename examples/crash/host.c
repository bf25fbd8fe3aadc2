/* SPDX-License-Identifier: MIT */
/*
 * A crash that a backtrace can't explain. The program counter ends up in a library that is gone,
 * and tail calls have left no trace on the stack of the two functions that led there.
 */
#include <dlfcn.h>
#include <stdio.h>

typedef void (*listener)(int);

static listener subscriber;
static unsigned char packet[4097];

static void subscribe(listener callback) {
  subscriber = callback;
}

__attribute__((noinline)) void fire(int number) {
  subscriber(number);
}

__attribute__((noinline)) void on_timer(int number) {
  fire(number + 1);
}

__attribute__((noinline)) int hash(void) {
  unsigned sum = 0;
  for (unsigned i = 0; i < sizeof packet; i++) sum = sum * 31 + packet[i];
  return (int)(sum >> 8);
}

int main(int argc, char** argv) {
  void* plugin = dlopen("plugin.so", RTLD_NOW);
  if (!plugin) {
    fprintf(stderr, "%s: %s\n", argv[0], dlerror());
    return 1;
  }
  void (*start)(void (*)(listener)) = (void (*)(void (*)(listener)))dlsym(plugin, "plugin_start");
  start(subscribe);
  packet[0] = (unsigned char)argc;

  dlclose(plugin);
  on_timer(hash());
  return 0;
}
