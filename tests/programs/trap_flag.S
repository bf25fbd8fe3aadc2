// SPDX-License-Identifier: MIT
// The trap flag must not show in pushed flags, or in r11 after a system call.
#include "program.h"

_start:	pushfq
	mov rbx, [rsp]
	popfq
	sys __NR_getpid
	or rbx, r11
	shr ebx, 8
	and ebx, 1
last:	jmp done			//= last -> done
done:	quit rbx			//= exit 0
