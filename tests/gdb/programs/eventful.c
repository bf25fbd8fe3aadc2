// SPDX-License-Identifier: MIT
// Leaves a history that is awkward for a debugger, and then crashes. One thread has ended by then
// and another sleeps. The arguments say what else happens:
//
//   unload LIBRARY         calls the library, unloads it and calls it again, which is the crash
//   replace LIBRARY OTHER  calls the library, and then another that takes its addresses
//   rewrite                runs code that it has made, changes that, and runs it again
//   fork                   leaves all of it to a child, and exits
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int (*entry_point)(int);

const char motto[] = "constant";
int changed = 1;
__thread int mine = 2;
static sem_t asleep;

void* brief(void* unused) {
  return unused;
}

void* sleeper(void* unused) {
  pthread_setname_np(pthread_self(), "sleeper");
  sem_post(&asleep);
  pause();
  return unused;
}

entry_point use_library(const char* path, int unloads) {
  void* library = dlopen(path, RTLD_NOW);
  const entry_point entry = (entry_point)dlsym(library, "plugin_entry");
  entry(0);
  if (unloads) dlclose(library);
  return entry;
}

void run_made_code(const char* code, size_t size) {
  static void* page;
  if (!page) page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
  memcpy(page, code, size);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  ((entry_point)page)(0);
}

void crash(int* nowhere) {
  *nowhere = 0;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "fork") == 0 && fork() != 0) return wait(NULL) < 0;
  pthread_t thread;
  sem_init(&asleep, 0, 0);
  pthread_create(&thread, NULL, brief, NULL);
  pthread_join(thread, NULL);
  pthread_create(&thread, NULL, sleeper, NULL);
  sem_wait(&asleep);
  changed = 41;
  mine = 42;

  if (strcmp(mode, "unload") == 0) use_library(argv[2], 1)(0);
  if (strcmp(mode, "replace") == 0) {
    use_library(argv[2], 1);
    use_library(argv[3], 0);
  }
  if (strcmp(mode, "rewrite") == 0) {
    run_made_code("\xf8\xf8\xc3", 3);  // clc; clc; ret
    run_made_code("\xf9\xf9\xc3", 3);  // stc; stc; ret
  }
  crash((int*)8);
  return 0;
}
