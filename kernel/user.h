/* SPDX-License-Identifier: GPL-2.0 */
/* Looks into the current thread's memory with interrupts off, so without faulting pages in. */
#ifndef BTS_USER_H
#define BTS_USER_H

#include "insn.h"

struct pt_regs;

/* The code or stack segment that a selector names. */
struct bts_segment {
	unsigned long base;
	unsigned int bits; /* 16, 32 or 64 */
};

struct bts_segment bts_user_code_segment(struct pt_regs *regs);

/* Classifies the instruction at @ip. It is TRUNCATED if it could not be read. */
struct bts_insn bts_user_insn(struct bts_segment code, unsigned long ip);

/* Clears the trap flag in the flags on top of the stack. Returns false if it could not. */
bool bts_user_clear_pushed_tf(struct pt_regs *regs);

/*
 * Whether @ip lies in the restartable sequence that the thread has declared. If
 * a page that would tell is absent, the answer is false and @absent points into it.
 */
bool bts_user_in_rseq(unsigned long ip, unsigned long *absent);

/* Has the thread, which is handling a trap, read @address before it returns to user mode. */
void bts_user_fault_in(unsigned long address);

#endif /* BTS_USER_H */
