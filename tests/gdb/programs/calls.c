// SPDX-License-Identifier: MIT
// A call that returns, then a call through a null pointer that leaves no useful stack.
int total;
void (*volatile handler)(void);

int twice(int value) {
  return 2 * value;
}

void accumulate(int value) {
  total += twice(value);
}

void fire(void) {
  handler();
}

int main(void) {
  accumulate(1);
  accumulate(20);
  fire();
  return 0;
}

// Without the C library there is little to step through or to decode, which matters in a guest.
void _start(void) {
  main();
}
