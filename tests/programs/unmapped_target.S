// SPDX-License-Identifier: MIT
// A branch to an unmapped address counts.
#include "program.h"

_start:	mov eax, 0x1234
wild:	call rax			//= wild -> 0x1234
					//= killed 11
