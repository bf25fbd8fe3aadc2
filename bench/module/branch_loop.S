// SPDX-License-Identifier: MIT
// Takes as many branches as its tracer puts in rbx, one in five instructions, and exits.
#include <asm/unistd_64.h>

  .globl _start
_start:
  add %rbx, %rax
  rol %rax
  xor %rax, %rdx
  sub $1, %rbx
  jae _start
  xor %edi, %edi
  mov $__NR_exit, %eax
  syscall

  .section .note.GNU-stack, "", @progbits
