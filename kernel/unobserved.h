/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel emulates the functions of the vsyscall page, their return too, or
 * sends a signal. It also runs the instruction under a uprobe. No source sees
 * either, so each becomes a gap.
 * All calls need the tracee's lock, and the thread to be current.
 */
#ifndef BTS_UNOBSERVED_H
#define BTS_UNOBSERVED_H

#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <uapi/asm/vsyscall.h>

#include "tracee.h"

/* The thread has come to @ip. */
static inline void bts_note_vsyscall(struct bts_tracee *tracee, unsigned long ip)
{
	if ((ip & PAGE_MASK) == VSYSCALL_ADDR)
		tracee->vsyscall_ip = ip;
}

/* For a source's @resume and @suspend. */
static inline void bts_follow_vsyscall(struct bts_tracee *tracee)
{
	if (!tracee->vsyscall_ip)
		return;
	if (current_pt_regs()->ip != tracee->vsyscall_ip)
		bts_record_gap(tracee, PTRACE_BTS_GAP_UNOBSERVED, tracee->vsyscall_ip);
	else if (!task_sigpending(current))
		return;
	tracee->vsyscall_ip = 0;
}

/* For a source's @suspend: a breakpoint that has led to a signal was no uprobe's. */
static inline void bts_rule_out_uprobe(struct bts_tracee *tracee)
{
	if (sigismember(&current->pending.signal, SIGTRAP))
		tracee->uprobe_ip = 0;
}

/* For a source's @resume. */
static inline void bts_follow_uprobe(struct bts_tracee *tracee)
{
	if (tracee->uprobe_ip)
		bts_record_gap(tracee, PTRACE_BTS_GAP_UNOBSERVED, tracee->uprobe_ip);
	tracee->uprobe_ip = 0;
}

#endif /* BTS_UNOBSERVED_H */
