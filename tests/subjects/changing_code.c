// SPDX-License-Identifier: MIT
// However code is changed, the newest bytes are the ones that run.
#include <fcntl.h>
#include <sys/prctl.h>

#include "subject.h"

enum { all_rights = PROT_READ | PROT_WRITE | PROT_EXEC, runnable = PROT_READ | PROT_EXEC };

// mov eax, value; jmp next; ret
static uint8_t function[] = {0xb8, 0, 0, 0, 0, 0xeb, 0, 0xc3};

static const uint8_t* returning(int value) {
  function[1] = (uint8_t)value;
  return function;
}

static int run(void* code) {
  return ((int (*)(void))code)();
}

static void* map(void* where, int rights, int flags, int file) {
  void* memory = mmap(where, 4096, rights, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void in_writable_memory(int value) {
  static uint8_t* code;
  if (code == NULL) code = map(NULL, all_rights, MAP_PRIVATE, -1);
  CHECK(run(memcpy(code, returning(value), sizeof function)) == value);
  // mov byte [rip + 1], dil; mov al, 0; ret
  const uint8_t rewrites_next[] = {0x40, 0x88, 0x3d, 1, 0, 0, 0, 0xb0, 0, 0xc3};
  if (value == 1) memcpy(code + 64, rewrites_next, sizeof rewrites_next);
  CHECK(((char (*)(int))(code + 64))(value) == value);
}

static void by_changing_rights(int value) {
  static void* code;
  if (value != 2) code = map(code, PROT_NONE, MAP_PRIVATE | (code ? MAP_FIXED : 0), -1);
  CHECK(mprotect(code, 4096, PROT_WRITE) == 0);
  memcpy(code, returning(value), sizeof function);
  CHECK(mprotect(code, 4096, runnable) == 0 && run(code) == value);
}

static void through_the_file(int value) {
  static int file;
  static void *shared, *private, *writable;
  if (value == 1) {
    file = memfd_create("code", 0);
    CHECK(ftruncate(file, 4096) == 0);
    shared = map(NULL, runnable, MAP_SHARED, file);
    private = map(NULL, runnable, MAP_PRIVATE, file);
    writable = map(NULL, PROT_WRITE, MAP_SHARED, file);
  }
  memcpy(writable, returning(value), sizeof function);
  CHECK(run(shared) == value && run(private) == value);
  CHECK(pwrite(file, returning(value + 9), sizeof function, 0) == sizeof function);
  CHECK(run(shared) == value + 9 && run(private) == value + 9);
}

static void through_proc(void) {
  void* code = memcpy(map(NULL, PROT_WRITE, MAP_PRIVATE, -1), returning(1), sizeof function);
  CHECK(mprotect(code, 4096, runnable) == 0 && run(code) == 1);
  const int memory = open("/proc/self/mem", O_RDWR);
  CHECK(pwrite(memory, returning(2), sizeof function, (off_t)code) == sizeof function);
  CHECK(run(code) == 2);
}

int main(int count, char** arguments) {
  (void)arguments;
  for (int value = 1; value <= 3; ++value) {
    in_writable_memory(value);
    by_changing_rights(value);
    through_the_file(value);
    // From here on, a tracer without privilege can't open the process's files in /proc.
    if (count > 1) CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  }
  if (count == 1) through_proc();
}
