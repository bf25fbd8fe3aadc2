// SPDX-License-Identifier: MIT
// A 32-bit program that takes three branches.
	.intel_syntax noprefix
	.section .note.GNU-stack, "", @progbits
	.text
	.globl _start
_start:	mov ecx, 4
spin:	loop spin
	mov eax, 1
	xor ebx, ebx
	int 0x80
