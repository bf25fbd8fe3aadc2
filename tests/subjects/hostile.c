// SPDX-License-Identifier: MIT
// Does what its argument says to whatever the tracer has put in its address space.
#include <pthread.h>
#include <sys/resource.h>

#include "subject.h"

static unsigned (*volatile indirectly)(unsigned) = work;

struct found {
  char* start;
  char* end;
  int writable;
};

static int find_mappings(struct found* list, int most) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  int count = 0;
  while (count < most && fgets(line, sizeof line, maps) != NULL) {
    if (strstr(line, "btstrace (deleted)") == NULL) continue;
    char* rest = NULL;
    list[count].start = (char*)strtoul(line, &rest, 16);
    list[count].end = (char*)strtoul(rest + 1, &rest, 16);
    list[count++].writable = rest[2] == 'w';
  }
  fclose(maps);
  return count;
}

static void fill(char* start, size_t size, int byte) {
  asm volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(byte) : "memory");
}

static volatile int ending;

// Keeps stopping at a system call that the tracer lets it go on with.
static void* keep_calling(void* unused) {
  while (!ending) munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  return unused;
}

static void evict(char* address) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) CHECK(pthread_create(&threads[i], NULL, keep_calling, NULL) == 0);
  usleep(20000);
  CHECK(mmap(address, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == address);
  ending = 1;
  for (int i = 0; i < 4; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int count, char** arguments) {
  struct found ours[16];
  const int found = find_mappings(ours, 16);
  CHECK(count == 3 && found > 0);
  const int byte = (int)strtol(arguments[2], NULL, 0);
  indirectly(100);
  if (strcmp(arguments[1], "scribble") == 0) {
    for (int i = 0; i < found; ++i) {
      if (ours[i].writable) fill(ours[i].start, ours[i].end - ours[i].start, byte);
    }
  } else if (strcmp(arguments[1], "cover") == 0) {
    const size_t size = ours[found - 1].end - ours[0].start;
    CHECK(mmap(ours[0].start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0) == ours[0].start);
    fill(ours[0].start, 4 << 20, byte);
  } else if (strcmp(arguments[1], "evict") == 0) {
    evict(ours[0].start);
  } else {
    const struct rlimit none = {0, 0};
    closefrom(0);
    CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0 && setrlimit(RLIMIT_AS, &none) == 0);
  }
  CHECK(getpid() > 0 && indirectly(100000) == 704982704);
}
