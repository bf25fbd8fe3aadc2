// SPDX-License-Identifier: MIT
// The resolver runs between a call and its callee, with the arguments in registers.
#include <math.h>

#include "subject.h"

int main(void) {
  volatile double side = 3;
  for (int round = 0; round < 2; ++round) CHECK(hypot(side, 4) == 5);
}
