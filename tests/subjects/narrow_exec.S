// SPDX-License-Identifier: MIT
// A 32-bit program that becomes the one that its arguments name.
	.intel_syntax noprefix
	.section .note.GNU-stack, "", @progbits
	.text
	.globl _start
_start:	jmp 1f
1:	mov eax, 11
	mov ebx, [esp + 8]
	lea ecx, [esp + 8]
	xor edx, edx
	int 0x80
	ud2
