// SPDX-License-Identifier: MIT
// The unwinder finds the program's return addresses on the stack.
#include "subject.h"

namespace {

int destroyed = 0;

struct counted {
  ~counted() { ++destroyed; }
};

[[gnu::noinline]] int descend(int depth) {
  const counted frame;
  if (depth == 0) throw 7;
  return depth < 0 ? 0 : descend(depth - 1) + 1;
}

}  // namespace

int main() {
  int caught = 0;
  for (int round = 0; round < 3; ++round) {
    try {
      descend(4);
    } catch (int value) {
      caught += value;
    }
  }
  CHECK(caught == 21 && destroyed == 15);
}
