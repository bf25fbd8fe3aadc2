/* SPDX-License-Identifier: MIT */
/* Crashes in poke, which is inlined into leaf, under serve and main. Tests build it in many ways.
 */
#define KEPT __attribute__((noinline))

volatile int sink;
int* volatile nowhere;

static inline __attribute__((always_inline)) void poke(int round) {
  if (round == 2) *nowhere = 1; /* at: fault */
  if (round == 7) sink = 0;
}

static KEPT void leaf(int round) {
  poke(round); /* at: poke call */
  ++sink;
}

static KEPT void serve(int rounds) {
  for (int round = 0; round < rounds; ++round) leaf(round); /* at: leaf call */
  ++sink;
}

int main(int count, char** arguments) {
  serve(count + 2);
  return arguments == 0;
}
