// SPDX-License-Identifier: MIT
// Knights Corner's jknzd, which decoders know as a branch, is illegal on every x86-64 processor.
#include "program.h"

_start:	jmp foreign			//= _start -> foreign
foreign:	.byte 0xc5, 0xf8, 0x85, 0, 0, 0, 0
	quit 0				//= killed 4
