// SPDX-License-Identifier: MIT
// parent COUNT PROGRAM [ARGUMENT...]: runs a program in one child after another. Children run the
// translations that they share, and the first process does not.
#include "subject.h"

int main(int count, char** arguments) {
  CHECK(count >= 3);
  for (long left = strtol(arguments[1], NULL, 10); left > 0; --left) {
    const pid_t child = fork();
    if (child == 0) CHECK(execv(arguments[2], arguments + 2) == 0);
    CHECK(exit_status_of(child) == 0);
  }
}
