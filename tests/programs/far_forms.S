// SPDX-License-Identifier: MIT
// Far transfers and iret, and the instruction after a load of SS.
#include "program.h"

_start:
far_jump:	jmp fword ptr [rip + jump_pointer]	//= far_jump -> after_jump
	ud2
after_jump:	push 0x33
	push offset after_return
far_return:	retfq				//= far_return -> after_return
	ud2
after_return:	mov rax, rsp
	push 0x2b
	push rax
	pushfq
	push 0x33
	push offset after_iret
by_iret:	iretq				//= by_iret -> after_iret
	ud2
after_iret:	mov eax, ss
	mov ss, eax
shadowed:	jmp done			//= shadowed -> done
	ud2
done:	quit 0					//= exit 0

	.data
jump_pointer:	.long after_jump
	.word 0x33
