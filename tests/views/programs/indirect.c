/* SPDX-License-Identifier: MIT */
/* Calls through pointers: to a function that crashes or, given an argument, to nested functions,
 * whose trampolines take turns at one address on the stack. */
#define APART __attribute__((noinline))

static int* volatile nowhere;
static volatile int counter;

APART int handler(int turn) {
  if (turn == 2) *nowhere = 1;
  return turn;
}

APART void dispatch(int (*volatile target)(int), int turn) {
  counter = target(turn);
}

#ifndef __clang__
APART void with_sum(int operand) {
  int add(int turn) {
    return turn + operand;
  }
  dispatch(add, 1);
}

APART void with_product(int operand) {
  int multiply(int turn) {
    return turn * operand;
  }
  dispatch(multiply, 1);
}
#endif

int main(int argc, char** argv) {
  (void)argv;
  for (int turn = 0; turn < 100; turn++) {
    if (argc == 1) dispatch(handler, turn);
#ifndef __clang__
    with_sum(turn);
    with_product(turn);
#endif
  }
  return 0;
}
