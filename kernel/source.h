/* SPDX-License-Identifier: GPL-2.0 */
/* What a source of branch records does for the rest of the module, and may ask of it. */
#ifndef BTS_SOURCE_H
#define BTS_SOURCE_H

#include <linux/types.h>

struct bts_tracee;
struct pt_regs;

/*
 * @flag:	the PTRACE_BTS_O_ flag that names the source.
 * @headroom:	how many records, beyond one, it may add between two calls of
 *		@resume. The SIGNAL stop comes that much early, but never before
 *		the ring is half full.
 *
 * These may sleep:
 * @init, @exit: at module load and unload. Optional.
 * @probe:	0 if this machine can run the source, or -EOPNOTSUPP.
 * @start:	begin recording a thread that is in a ptrace stop. Runs in the
 *		tracer. A failure must leave nothing behind.
 * @revive:	before each request, start again if something has ended the
 *		recording since @start. Runs in the tracer. Optional.
 * @stop:	undo @start. None of the calls below is running or will follow.
 *		The thread may be running or dead. Optional.
 *
 * These run with tracee->lock held and interrupts off, and are optional:
 * @resume:	the thread is current and about to return to user mode.
 * @suspend:	the thread is current and is leaving its CPU (the runqueue is
 *		locked), looking for a signal to take, or no longer traced.
 * @flush:	add the records that the source is holding back. Runs on any CPU:
 *		before @resume, a departure record, each request and the freeze.
 */
struct bts_source {
	u32 flag;
	u32 headroom;
	int (*init)(void);
	void (*exit)(void);
	int (*probe)(void);
	int (*start)(struct bts_tracee *tracee);
	void (*revive)(struct bts_tracee *tracee);
	void (*stop)(struct bts_tracee *tracee);
	void (*resume)(struct bts_tracee *tracee, struct pt_regs *regs);
	void (*suspend)(struct bts_tracee *tracee);
	void (*flush)(struct bts_tracee *tracee);
};

extern const struct bts_source bts_trap_source;
extern const struct bts_source bts_hardware_source;

/* These need tracee->lock, so they are not for NMI context. */
void bts_record_branch(struct bts_tracee *tracee, u64 from, u64 to);
void bts_record_gap(struct bts_tracee *tracee, u64 reason, u64 address);

/* How many more records fit before one is overwritten. Needs tracee->lock. */
u64 bts_room(const struct bts_tracee *tracee);

/*
 * Makes the thread on this CPU pass through the kernel, and so through @flush,
 * @resume and the SIGNAL check, as soon as interrupts allow. Safe in an NMI.
 */
void bts_kick(void);

#endif /* BTS_SOURCE_H */
