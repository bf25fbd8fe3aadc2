// SPDX-License-Identifier: MIT
// Loop instructions are branches; the rounds of a rep instruction are not.
#include "program.h"

_start:	mov ecx, 4
plain:	loop plain			//= plain -> plain x3
zero:	jrcxz counted			//= zero -> counted
	ud2
counted:	mov ecx, 3
	jrcxz never
	xor eax, eax
equal:	loope equal			//= equal -> equal x2
	mov ecx, 5
	loopne never
	or eax, 1
unequal:	loopne unequal		//= unequal -> unequal x3
	mov rcx, 0x100000000
	jrcxz never
narrow:	jecxz strings			//= narrow -> strings
never:	ud2
strings:	lea rdi, [rip + buffer]
	mov ecx, 40
	rep stosb
	quit 0				//= exit 0

	.bss
buffer:	.skip 40
