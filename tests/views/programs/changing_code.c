/* SPDX-License-Identifier: MIT */
/* Runs code that takes turns at one address, and code that no file holds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { page = 4096 };

static void call_in(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  if (!library) exit(2);
  ((void (*)(void))dlsym(library, name))();
  dlclose(library);
}

static void run_compiled(FILE* map, void* memory, const char* name, const char* code, size_t size) {
  mprotect(memory, page, PROT_READ | PROT_WRITE);
  memcpy(memory, code, size);
  mprotect(memory, page, PROT_READ | PROT_EXEC);
  fprintf(map, "%lx %zx %s\n", (unsigned long)memory, size, name);
  ((void (*)(void))memory)();
  fflush(map);
}

static void compile(void) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  puts(path);
  FILE* map = fopen(path, "w");
  char* memory = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  /* mov $5, %ecx; 1: dec %ecx; jnz 1b; ret */
  run_compiled(map, memory, "count down", "\xb9\x05\0\0\0\xff\xc9\x75\xfc\xc3", 10);
  /* jmp 1f; 1: ret, and then the same after a nop */
  run_compiled(map, memory + page, "old_version", "\xeb\x00\xc3", 3);
  run_compiled(map, memory + page, "new_version", "\x90\xeb\x00\xc3", 4);
  fclose(map);
}

/* Gives the path of a memfd with a copy of the file. */
static const char* copy_to_memory(const char* path) {
  static char image[1 << 16];
  const int copy = memfd_create("copy", 0);
  const ssize_t size = read(open(path, O_RDONLY), image, sizeof image);
  if (size <= 0 || write(copy, image, size) != size) exit(2);
  static char name[64];
  snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
  return name;
}

/* Puts a copy without a file in the place of this program's code, as is done for huge pages. */
static void move_own_code(void) {
  extern char _init[], etext[];
  char* start = (char*)((unsigned long)_init & -page);
  const size_t size = (etext - start + page - 1) & -page;
  char* copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, start, size);
  mprotect(copy, size, PROT_READ | PROT_EXEC);
  if (mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, start) != start) exit(2);
}

/* The same for a library, in Node's way: the new memory is mapped first, and then filled. */
static void call_moved_library(const char* path) {
  static char kept[page];
  void (*work)(void) = (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "first_work");
  char* start = (char*)((unsigned long)work & -page);
  memcpy(kept, start, page);
  const int rights = PROT_READ | PROT_WRITE | PROT_EXEC;
  if (mmap(start, page, rights, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != start) exit(2);
  memcpy(start, kept, page);
  work();
}

static void call_and_delete(const char* path) {
  ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "first_work"))();
  unlink(path);
}

static void delete_and_fork(const char* path) {
  if (!dlopen(path, RTLD_NOW) || unlink(path) != 0) exit(2);
  for (int children = 0; children < 16; ++children) {
    if (fork() == 0) _exit(0);
    wait(NULL);
  }
}

/* Maps the image that begins at the third page of a file, and calls its entry point. */
static void call_embedded(const char* path) {
  const int file = open(path, O_RDONLY);
  const char* image = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE, file, 2 * page);
  const unsigned long entry = ((const Elf64_Ehdr*)image)->e_entry;
  char* code =
      mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 2 * page + (entry & -page));
  ((void (*)(void))(code + entry % page))();
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (!strcmp(way, "turns")) {
    call_in(argv[2], "first_work");
    call_in(argv[3], "second_work");
    call_in(argv[2], "first_work");
  }
  if (!strcmp(way, "jit")) compile();
  if (!strcmp(way, "memfd")) call_in(copy_to_memory(argv[2]), "first_work");
  if (!strcmp(way, "memfd-exec")) execv(copy_to_memory(argv[2]), argv + 2);
  if (!strcmp(way, "moved")) {
    move_own_code();
    call_moved_library(argv[2]);
  }
  if (!strcmp(way, "deleted")) call_and_delete(argv[2]);
  if (!strcmp(way, "forks")) delete_and_fork(argv[2]);
  if (!strcmp(way, "embedded")) call_embedded(argv[2]);
  if (!strcmp(way, "exec")) execv(argv[2], argv + 2);
  struct timespec now;
  return clock_gettime(CLOCK_MONOTONIC, &now);
}
