// SPDX-License-Identifier: MIT
// Code with known branches, for hardware_test.cpp. workloads.hpp describes it.

.macro label name
	.globl \name
\name:
.endm

	.text
label take_branches
	lea 1(%rdi), %rcx
label counted_branch
	loop counted_branch
	ret

label move_between_branches
	mov %rdi, -8(%rsp)
	lea -8(%rsp), %rdx
	mov $8, %esi
	xor %edi, %edi
	mov $203, %eax			// sched_setaffinity
label branch_before_move
	jmp 1f
1:	syscall
label branch_after_move
	jmp 2f
2:	ret

label jump_to
	jmp *%rdi

	.section .note.GNU-stack, "", @progbits
