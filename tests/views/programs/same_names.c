/* SPDX-License-Identifier: MIT */
/* Linked twice, with another ENTRY each time. Both copies have a static `check` with a cold part.
 */
extern volatile int sink;

static __attribute__((cold, noinline)) void complain(void) {
  --sink;
}

static __attribute__((noipa)) void check(int value) {
  if (value < 0) {
    complain();
    sink += value;
  }
  ++sink;
}

void ENTRY(void) {
  check(-1);
  ++sink;
}
