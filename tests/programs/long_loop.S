// SPDX-License-Identifier: MIT
// More branches than a small ring holds.
#include "program.h"

_start:	mov ebx, 1001
top:	dec ebx
again:	jnz top				//= again -> top x1000
last:	jmp done			//= last -> done
done:	quit 0				//= exit 0
