// SPDX-License-Identifier: MIT
// With every signal blocked, the mask and the handlers survive the tracer's traps.
#include "program.h"

_start:	handle 5, on_signal, restore
	handle 11, on_signal, restore
	sys __NR_rt_sigprocmask, 2, "offset all", 0, 8
	raise 5
first:	call leaf			//= first -> leaf
back:	sys __NR_rt_sigprocmask, 0, 0, "offset seen", 8	//= leaf -> back
	cmp dword ptr [seen], 0xfffbfeff
	jne wrong
	sys __NR_rt_sigprocmask, 1, "offset all", 0, 8
					//= signal 5
					//= on_signal -> restore
					//= sigreturn
	raise 11			//= signal 11
					//= on_signal -> restore
					//= sigreturn
	quit 0				//= exit 0
wrong:	quit 1

leaf:	ret
on_signal:	ret
restore:	sigreturn

	.data
all:	.quad -1
seen:	.quad 0
