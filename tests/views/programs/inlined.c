/* SPDX-License-Identifier: MIT */
/* A branch inside an inlined function. */
static volatile int counter;

static inline __attribute__((always_inline)) void choose(void) {
  while (counter < 2) counter++;
}

__attribute__((noipa)) void pick(void) {
  choose();
  counter = 0;
}

int main(void) {
  pick();
  return counter;
}
