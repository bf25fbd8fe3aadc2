// SPDX-License-Identifier: MIT
// The trace goes on across exec. The program runs itself again with two arguments.
#include "program.h"

_start:	cmp qword ptr [rsp], 2
which:	je second
first:	jmp run				//= first -> run
run:	sys __NR_execve, "offset path", "offset arguments"
	ud2				//= exec
second:	quit 7				//= which -> second
					//= exit 7
	.data
path:	.asciz "/proc/self/exe"
arguments:	.quad path, path, 0
