// SPDX-License-Identifier: MIT
// SIGTRAP and SIGSEGV stay ignored across the tracer's traps.
#include "program.h"

_start:	handle 5, 1, 0
	handle 11, 1, 0
first:	call leaf			//= first -> leaf
back:	raise 5				//= leaf -> back
	raise 11
	sys __NR_rt_sigaction, 5, 0, "offset seen", 8
	quit [seen]			//= exit 1

leaf:	ret

	.bss
seen:	.skip 32
