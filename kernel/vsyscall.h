/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel emulates the functions of the vsyscall page, their return too, or
 * sends a signal. No source sees that return, so it becomes a gap.
 * Both calls need the tracee's lock, and the thread to be current.
 */
#ifndef BTS_VSYSCALL_H
#define BTS_VSYSCALL_H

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

#endif /* BTS_VSYSCALL_H */
