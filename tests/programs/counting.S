// SPDX-License-Identifier: MIT
// Three branches that take turns, so that a record's sequence number tells which it must be.
// Tests stop at `first` to ask for more rounds in rbx.
#include "program.h"

_start:	mov ebx, 1
first:	jmp second			//= first -> second
second:	dec rbx
	lea rax, [rip + third]
indirect:	jmp rax			//= indirect -> third
third:	jnz first
	quit 0				//= exit 0
