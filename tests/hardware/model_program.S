// SPDX-License-Identifier: MIT
// Every kind of transfer that the processor model stores, and some that it must not. A comment
// "=> FROM TO" is the next branch expected; model_test.sh repeats the one marked "many".
// With an argument the loop is long enough to fill the debug store twice.

	.text
	.globl _start
_start:
	mov $3, %ebx
	cmpq $1, (%rsp)
	mov $6001, %eax
	cmovne %eax, %ebx

short_jump:
	jmp next			// => short_jump next
next:
	xor %eax, %eax
	jnz wrong
taken:
	jz direct_call			// => taken direct_call
wrong:
	ud2
direct_call:
	call function			// => direct_call function
					// => function after_call
after_call:
	lea function(%rip), %rax
indirect_call:
	call *%rax			// => indirect_call function
					// => function repeat
repeat:
	lea -64(%rsp), %rdi
	mov $8, %ecx
	rep stosb
counter_zero:
	jrcxz system_call		// => counter_zero system_call
	ud2
system_call:
	mov $39, %eax			// getpid
	syscall
	mov %cs, %eax
	push %rax
	lea after_far_return(%rip), %rax
	push %rax
far_return:
	lretq				// => far_return after_far_return
	ud2
after_far_return:
	mov %ebx, %ecx
again:
	nop
loop_end:
	loop again			// => loop_end again many
	lea other_page(%rip), %rax
indirect_jump:
	jmp *%rax			// => indirect_jump other_page
function:
	ret

	.balign 4096
other_page:
	mov $60, %eax			// exit
	xor %edi, %edi
last:
	syscall

	.section .note.GNU-stack, "", @progbits
