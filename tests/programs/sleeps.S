// SPDX-License-Identifier: MIT
// A system call is no branch, even if the thread leaves its CPU in it.
#include "program.h"

_start:
before:	jmp sleep			//= before -> sleep
sleep:	sys __NR_nanosleep, "offset duration"
after:	jmp done			//= after -> done
done:	quit 0				//= exit 0

	.data
duration:	.quad 0, 100000000
