// SPDX-License-Identifier: MIT
// Every near form of jump, call and return.
#include "program.h"

_start:
short_jump:	jmp near_jump			//= short_jump -> near_jump
	ud2
near_jump:	{disp32} jmp to_next		//= near_jump -> to_next
	ud2
to_next:	jmp direct_call			//= to_next -> direct_call
direct_call:	call leaf			//= direct_call -> leaf
after_direct:	lea rax, [rip + leaf]		//= leaf -> after_direct
register_call:	call rax			//= register_call -> leaf
memory_call:	call [rip + leaf_pointer]	//= leaf -> memory_call
						//= memory_call -> leaf
after_memory:	push rax			//= leaf -> after_memory
stack_call:	call [rsp]			//= stack_call -> leaf
popping_call:	call pops			//= leaf -> popping_call
						//= popping_call -> pops
call_to_next:	call next_of_call		//= pops -> call_to_next
next_of_call:	pop rax				//= call_to_next -> next_of_call
	lea r11, [rip + table_start]
register_jump:	jmp r11				//= register_jump -> table_start
	ud2
table_start:	mov r10d, 1
table_jump:	notrack jmp [table + r10 * 8]	//= table_jump -> pushed_start
	ud2
pushed_start:	push offset prefixed_call
pushed_return:	ret				//= pushed_return -> prefixed_call
	ud2
prefixed_call:	bnd call padded			//= prefixed_call -> padded
done:	quit 0					//= padded -> done
						//= exit 0
leaf:	ret
pops:	ret 8
padded:	rep ret

	.data
leaf_pointer:	.quad leaf
table:	.quad 0, pushed_start
