/* SPDX-License-Identifier: GPL-2.0 */
/* The state of one traced thread, and how it follows the thread from CPU to CPU. */
#ifndef BTS_TRACEE_H
#define BTS_TRACEE_H

#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "hardware.h"
#include "ring.h"
#include "source.h"
#include "trap.h"

/*
 * The life of a tracee:
 *
 * 1. Created by the first CONFIG, and attached to the stopped thread.
 * 2. Ended by detach, the tracer's death, the thread's exit or a CONFIG that
 *    frees the ring. The ring is frozen and requests no longer find it. This
 *    may happen on any CPU, while the thread runs on another.
 * 3. Unlinked from the thread: at once if that is off its CPU, where it bears
 *    no mark of ours; otherwise by the thread itself, when it next leaves the
 *    CPU or the kernel.
 * 4. Released by a worker, and freed after an RCU grace period, since the
 *    scheduler may still be walking past the notifier.
 *
 * It holds references to the module, the task, the ring and the namespace.
 *
 * During a request the kernel keeps the thread off every CPU, even if it is
 * killed, and only the calling thread could end the tracee. So a request reads
 * everything here without the lock.
 */
struct bts_tracee {
	/* Covers all that changes, the ring too. Nests in the runqueue lock and the siglock. */
	raw_spinlock_t lock;
	bool on_cpu;
	bool ended;

	struct bts_ring *ring;
	u32 flags; /* TRACE, SCHED and SIGNAL */
	u32 signal;
	const struct bts_source *source; /* started only if TRACE is set */
	struct bts_trap trap;
	struct bts_hardware hardware;
	unsigned long vsyscall_ip; /* where the thread entered the vsyscall page, or 0 */
	unsigned long uprobe_ip;   /* a breakpoint just hit, in a process with uprobes; or 0 */

	/* The SIGNAL stop; see stop.c. */
	u64 stop_at_room;
	u64 stop_after;

	struct task_struct *task;
	struct pid_namespace *pid_ns; /* the tracer's */
	u64 clock_offset;	      /* of the tracer's time namespace */

	struct hlist_node table_node;
	struct preempt_notifier notifier;
	struct irq_work release_soon;
	struct work_struct release;
	struct rcu_head rcu;
};

DECLARE_PER_CPU(struct bts_tracee *, bts_running);

/* The tracee of the current thread, or NULL. It stays valid while preemption is off. */
static inline struct bts_tracee *bts_current(void)
{
	return this_cpu_read(bts_running);
}

/* The source that is recording @tracee, or NULL. */
static inline const struct bts_source *bts_active_source(const struct bts_tracee *tracee)
{
	return tracee->flags & PTRACE_BTS_O_TRACE ? tracee->source : NULL;
}

/* Calls the @suspend of the active source. Needs the lock, and the thread to be current. */
void bts_tracee_suspend(struct bts_tracee *tracee);

int bts_tracees_init(void);
void bts_tracees_exit(void);

/* For requests: the caller is the tracer of @task, which is stopped. */
struct bts_tracee *bts_tracee_find(const struct task_struct *task);
struct bts_tracee *bts_tracee_create(struct task_struct *task);
void bts_tracee_attach(struct bts_tracee *tracee);
void bts_tracee_discard(struct bts_tracee *tracee); /* in place of attaching it */
void bts_tracee_refresh(struct bts_tracee *tracee);
void bts_tracee_end(struct bts_tracee *tracee);

/* Waits until the tracees unlinked so far have given back their memory and their source. */
void bts_tracees_settle(void);

#endif /* BTS_TRACEE_H */
