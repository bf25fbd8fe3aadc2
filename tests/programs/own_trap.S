// SPDX-License-Identifier: MIT
// The program's own int3 reaches its handler.
#include "program.h"

_start:	handle 5, on_trap, restore
	int3				//= signal 5
					//= on_trap -> restore
					//= sigreturn
last:	jmp done			//= last -> done
done:	quit 0				//= exit 0

on_trap:	ret
restore:	sigreturn
