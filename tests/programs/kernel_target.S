// SPDX-License-Identifier: MIT
// So does one to an address of the kernel's that the program chose.
#include "program.h"

_start:	mov rax, 0xffff900000001000
wild:	jmp rax				//= except hardware: wild -> 0xffff900000001000
					//= only hardware: gap
					//= killed 11
