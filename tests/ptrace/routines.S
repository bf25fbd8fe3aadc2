// SPDX-License-Identifier: MIT
// Code for traced children, with the labels that routines.hpp declares.
#include <asm/unistd_64.h>

.macro label name
  .globl \name
\name:
.endm

  .text
label count_down
  mov %rdi, %rcx
label count_down_call
  call count_down_callee
label count_down_loop
  loop count_down_call
  int3
label count_down_end
  ret
label count_down_callee
  incq rounds_done(%rip)
label count_down_return
  ret

label load_one
  fld1
  int3
  fstp %st
  ret

label call_getpid
  int3
  mov $__NR_getpid, %eax
  syscall
label after_getpid
  ret

  .bss
  .balign 8
label rounds_done
  .skip 8

  .section .note.GNU-stack, "", @progbits
