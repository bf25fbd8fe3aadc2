/* SPDX-License-Identifier: MIT */
/* Calls work three times. Then it exits with 7 or, if given an argument, jumps to address 16. */
#include "countdown.h"

#define LABEL(name, offset) .org offset, 0x90; name:

	.globl _start
_start:	mov $3, %ebx
LABEL(call_site, CALL_SITE)
	call work
LABEL(after_call, AFTER_CALL)
	dec %ebx
LABEL(loop_branch, LOOP_BRANCH)
	jnz call_site
	mov $16, %eax
	cmpq $1, (%rsp)
choice:	jne wild_jump
LABEL(finish, EXIT_STATUS - 1)
	mov $7, %edi
	mov $60, %eax
	syscall
LABEL(wild_jump, WILD_JUMP)
	jmp *%rax
LABEL(work, WORK)
	ret

	.section .note.GNU-stack, "", @progbits
