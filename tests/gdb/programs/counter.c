// SPDX-License-Identifier: MIT
// Counts to its argument in a variable that can be watched, and exits with 7.
#include <stdlib.h>

volatile long counter;
volatile long limit = 10;

double scale(double value, int factor) {
  return value * factor;
}

void tick(long round) {
  counter = round;
}

void done(void) {}

void farewell(void) {}

void (*last_words)(void) = farewell;
char wide[64];

int main(int argc, char** argv) {
  if (argc > 1) limit = atol(argv[1]);
  for (long round = 1; round <= limit; ++round) tick(round);
  done();
  __asm__ volatile("call *last_words(%%rip)" ::: "memory");
  wide[40] = 1;
  return 7;
}
