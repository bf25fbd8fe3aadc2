// SPDX-License-Identifier: MIT
// A handler that returns, and one that edits its context after a fault.
#include "program.h"

_start:	handle 10, on_user, restore
	handle 11, on_fault, restore
	raise 10			//= signal 10
					//= on_user -> restore
					//= sigreturn
first:	jmp faults			//= first -> faults
faults:	call [0]			//= signal 11
	ud2				//= leave_fault -> restore
					//= sigreturn
recovered:	jmp done		//= recovered -> done
done:	quit 0				//= exit 0

on_user:	ret
on_fault:	mov qword ptr [rdx + CONTEXT_PC], offset recovered
leave_fault:	ret
restore:	sigreturn
