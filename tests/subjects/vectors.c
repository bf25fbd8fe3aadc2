// SPDX-License-Identifier: MIT
// Vector encodings keep their meaning when a RIP-relative operand is moved.
#include "subject.h"

static const int numbers[16]
    __attribute__((aligned(64))) = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
static int sums[16] __attribute__((aligned(64)));

static void check_sums(int lanes, int factor, int addend) {
  for (int i = 0; i < lanes; ++i) CHECK(sums[i] == factor * numbers[i] + addend);
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  if (strcmp(arguments[1], "avx2") == 0) {
    // Two-byte and three-byte VEX, an immediate after the operand, and r10 and r11 as operands.
    asm volatile(
        "vmovdqa %1, %%ymm9; vpaddd %1, %%ymm9, %%ymm1; vpshufd $0xe4, %1, %%ymm2;"
        "vpaddd %%ymm1, %%ymm2, %%ymm1; xor %%r10d, %%r10d; andn %1, %%r10d, %%r11d;"
        "vmovd %%r11d, %%xmm3; vpbroadcastd %%xmm3, %%ymm3; vpaddd %%ymm3, %%ymm1, %%ymm1;"
        "vmovdqa %%ymm1, %0; vzeroupper"
        : "=m"(sums)
        : "m"(numbers)
        : "r10", "r11", "xmm1", "xmm2", "xmm3", "xmm9");
    check_sums(8, 3, 1);
  } else {
    // EVEX with high registers, a broadcast, and a mask.
    asm volatile(
        "vmovdqa32 %1, %%zmm25; vpaddd %1, %%zmm25, %%zmm17; mov $0xffff, %%r11d;"
        "kmovw %%r11d, %%k1; vpaddd %1%{1to16%}, %%zmm17, %%zmm17%{%%k1%}; vmovdqa32 %%zmm17, %0"
        : "=m"(sums)
        : "m"(numbers)
        : "r11");
    check_sums(16, 2, 1);
  }
}
