// SPDX-License-Identifier: MIT
// Built twice, with different answers, for libraries.c.
int answer(void) {
  return ANSWER;
}
