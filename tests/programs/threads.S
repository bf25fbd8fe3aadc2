// SPDX-License-Identifier: MIT
// Each thread has a trace of its own.
#include "program.h"

// VM, FS, FILES, SIGHAND, THREAD, and CHILD_CLEARTID.
#define FLAGS 0x210f00

_start:	sys __NR_clone, FLAGS, "offset stack_top", 0, "offset running"
	test eax, eax
split:	jz child
	sys __NR_futex, "offset running", 0, 1
last:	jmp done			//= last -> done
done:	quit 0				//= exit 0

					//= thread
child:	mov ecx, 4			//= split -> child
spin:	loop spin			//= spin -> spin x3
	sys __NR_exit			//= exit 0

	.data
running:	.long 1
	.bss
	.skip 4096
stack_top:
