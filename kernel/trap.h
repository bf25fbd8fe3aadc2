/* SPDX-License-Identifier: GPL-2.0 */
/* What the trap source keeps for each thread. */
#ifndef BTS_TRAP_H
#define BTS_TRAP_H

#include "user.h"

/* The instruction that the next debug trap will have completed, and the registers before it. */
struct bts_step {
	struct bts_insn insn;
	struct bts_segment code;
	unsigned long start; /* where the thread resumed */
	unsigned long ip;    /* the same, or beyond loads of SS */
	unsigned long sp;
	unsigned long cx;
	unsigned long flags;
	bool by_blocks; /* the tracer asked for PTRACE_SINGLEBLOCK: the trap may come later */
};

struct bts_trap {
	struct bts_step step;
	bool stepping; /* @step is valid */
	bool owns_tf;  /* the trap flag is ours, not the tracer's or the program's */

	bool in_rseq;
	unsigned long rseq_checked_ip; /* where the thread was when @in_rseq was set */
	unsigned long rseq_absent;     /* what could not be read then, or 0 */
	unsigned long rseq_requested;  /* what was last asked to be faulted in */
};

#endif /* BTS_TRAP_H */
