// SPDX-License-Identifier: MIT
// A branch goes where its newest bytes say.
#include "program.h"

_start:	mov ebx, offset _start
	and ebx, -4096
	sys __NR_mprotect, rbx, 4096, 7
	mov ebx, 2
patched:	jmp one			//= patched -> one
one:	mov byte ptr [patched + 1], offset two - one
	dec ebx
again:	jnz patched			//= again -> patched
	ud2
two:	quit 0				//= patched -> two
					//= exit 0
