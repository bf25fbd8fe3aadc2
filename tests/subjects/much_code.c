// SPDX-License-Identifier: MIT
// Makes many small pieces of code as a JIT does, then rewrites, splits and unmaps some of them.
#include "subject.h"

enum { pieces = 500, page = 4096 };

static void write_piece(char* at, int answer) {
  CHECK(mprotect(at, page, PROT_READ | PROT_WRITE) == 0);
  at[0] = (char)0xb8;  // mov eax, answer; ret
  memcpy(at + 1, &answer, sizeof answer);
  at[5] = (char)0xc3;
  CHECK(mprotect(at, page, PROT_READ | PROT_EXEC) == 0);
}

static int run(char* at) {
  return ((int (*)(void))at)();
}

int main(void) {
  static char* made[pieces];
  for (int i = 0; i < pieces; ++i) {
    made[i] = mmap(NULL, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int part = 0; part < 3; ++part) write_piece(made[i] + part * page, i + part);
    CHECK(mprotect(made[i], 3 * page, PROT_READ | PROT_EXEC) == 0 && run(made[i] + page) == i + 1);
  }
  for (int i = 0; i < pieces; i += 7) {
    write_piece(made[i] + page, -i);
    CHECK(run(made[i]) == i && run(made[i] + page) == -i && run(made[i] + 2 * page) == i + 2);
    CHECK(munmap(made[i], 2 * page) == 0 && run(made[i] + 2 * page) == i + 2);
    CHECK(mmap(made[i], page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          made[i]);
    write_piece(made[i], 7 * i);
    CHECK(run(made[i]) == 7 * i);
  }
}
