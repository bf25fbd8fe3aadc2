// SPDX-License-Identifier: MIT
// A restartable sequence commits, however slowly it is run.
#include "program.h"

#define SIGNATURE 0x53053053

_start:	sys __NR_rseq, "offset area", 32, 0, SIGNATURE
	test eax, eax
	jnz wrong
before:	jmp retry			//= before -> retry
retry:	lea rax, [rip + descriptor]
	mov [rip + area + 8], rax
section:	mov ebx, [rip + counter]
inside:	jmp bump			//= except trap: inside -> bump
bump:	inc ebx				//= only trap: gap
	mov [rip + counter], ebx
committed:	nop
last:	jmp done			//= last -> done
done:	quit [rip+counter]		//= exit 1

	.long SIGNATURE
aborted:	quit 75				// Preempted, which the kernel is free to do: see run_undisturbed().
wrong:	quit 99

	.data
	.balign 32
area:	.long 0, -1
	.skip 24
descriptor:	.long 0, 0
	.quad section, committed - section, aborted
counter:	.quad 0
