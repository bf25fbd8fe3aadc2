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

label stop_inside_sequence
	lea sequence(%rip), %rax
	mov %rax, 8(%rdi)		// rseq_cs
.Lsequence_start:
	int3
label interrupted_point
	ud2
.Lsequence_end:
	.long 0x53053053		// glibc's signature
.Lsequence_abort:
	int3
	ret

	.data
	.balign 32
sequence:
	.long 0, 0
	.quad .Lsequence_start, .Lsequence_end - .Lsequence_start, .Lsequence_abort

	.section .note.GNU-stack, "", @progbits
