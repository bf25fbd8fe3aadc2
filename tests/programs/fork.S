// SPDX-License-Identifier: MIT
// So has each process.
#include "program.h"

_start:	sys __NR_fork
	test eax, eax
forked:	jz first_child
	sys __NR_wait4, -1
	sys __NR_vfork
	test eax, eax
vforked:	jz second_child
	sys __NR_wait4, -1
last:	jmp done			//= last -> done
done:	quit 0				//= exit 0

					//= thread
first_child:	call leaf		//= forked -> first_child
					//= first_child -> leaf
back:	quit 3				//= leaf -> back
					//= exit 3
					//= thread
second_child:	quit 4			//= vforked -> second_child
					//= exit 4
leaf:	ret
