// SPDX-License-Identifier: MIT
// To the processor's trace store, a jump to where kernel code may be looks like an interrupt.
#include "program.h"

_start:	mov rax, 0xffffffff81000000
wild:	jmp rax				//= except hardware: wild -> 0xffffffff81000000
					//= only hardware: gap
					//= killed 11
