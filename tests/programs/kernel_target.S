// SPDX-License-Identifier: MIT
// A jump to an address of the kernel's that the program chose is reported like any other.
#include "program.h"

_start:	mov rax, 0xffff900000001000
wild:	jmp rax				//= wild -> 0xffff900000001000
					//= killed 11
