/* SPDX-License-Identifier: MIT */
/*
 * For the assembly programs beside this file. Each states its own trace, oldest first, in comments
 * that begin with "//=":
 *
 *   thread          the next thread's trace begins (threads are in order of appearance)
 *   A -> B [xN]     a branch from label A to label or number B, N times over
 *   signal N, sigreturn, exec, rseq_abort, gap
 *   exit N, killed N
 *
 * A line that begins with "only SOURCE:" or "except SOURCE:" holds for some sources.
 */
/* clang-format off */
#include <asm/unistd.h>

	.intel_syntax noprefix
	.section .note.GNU-stack, "", @progbits
	.text
	.globl _start

.macro sys name, a=0, b=0, c=0, d=0, e=0, f=0
	mov rdi, \a
	mov rsi, \b
	mov rdx, \c
	mov r10, \d
	mov r8, \e
	mov r9, \f
	mov eax, \name
	syscall
.endm

.macro quit status
	sys __NR_exit_group, \status
.endm

.macro raise number
	sys __NR_gettid
	sys __NR_tkill, rax, \number
.endm

/* The kernel's struct sigaction, with SA_SIGINFO and SA_RESTORER. */
.macro handle number, handler, restorer
	.pushsection .data
.Laction\@:
	.quad \handler, 0x04000004, \restorer, 0
	.popsection
	lea rbx, .Laction\@
	sys __NR_rt_sigaction, \number, rbx, 0, 8
.endm

.macro sigreturn
	mov eax, __NR_rt_sigreturn
	syscall
.endm

/* Of the program counter in a ucontext_t. */
#define CONTEXT_PC 168
