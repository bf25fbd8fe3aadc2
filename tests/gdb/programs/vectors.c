// SPDX-License-Identifier: MIT
// Fills vector and x87 registers, passes a label, and stores them again.
#include <stdint.h>

int32_t in[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
int32_t out[16], upper_out[16];
uint16_t mask = 0x1234;
long double real = 2.5L;

// clang-format off
void sse(void) {
  __asm__ volatile("movdqu in(%%rip), %%xmm3; fldt real(%%rip); fldz\n"
                   "sse_loaded: movdqu %%xmm3, out(%%rip); fstp %%st; fstpt real(%%rip)" ::: "memory", "xmm3");
}

void avx(void) {
  __asm__ volatile("vmovdqu in(%%rip), %%ymm9\n"
                   "avx_loaded: vmovdqu %%ymm9, out(%%rip)" ::: "memory", "xmm9");
}

void avx512(void) {
  __asm__ volatile("vmovdqu32 in(%%rip), %%zmm2; vmovdqu32 in(%%rip), %%zmm29; kmovw mask(%%rip), %%k5\n"
                   "avx512_loaded: vmovdqu32 %%zmm2, out(%%rip); vmovdqu32 %%zmm29, upper_out(%%rip)\n"
                   "kmovw %%k5, mask(%%rip)" ::: "memory", "xmm2");
}
// clang-format on

int main(void) {
  sse();
  if (__builtin_cpu_supports("avx")) avx();
  if (__builtin_cpu_supports("avx512f")) avx512();
  return 0;
}
