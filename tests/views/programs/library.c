/* SPDX-License-Identifier: MIT */
/* Built several times, with WORK defined as different names. It needs no relocation to run. */
void WORK(void) {
  for (volatile int turn = 0; turn < 4; turn++) continue;
}
