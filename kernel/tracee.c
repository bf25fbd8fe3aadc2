// SPDX-License-Identifier: GPL-2.0
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/ptrace.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/time_namespace.h>
#include <linux/user-return-notifier.h>

#include "stop.h"
#include "tracee.h"
#include "watch.h"

DEFINE_PER_CPU(struct bts_tracee *, bts_running);
static DEFINE_PER_CPU(struct user_return_notifier, bts_return_notifier);

/* Tracees that have not ended, by task. Read under RCU. */
static DEFINE_HASHTABLE(bts_table, 10);
static DEFINE_RAW_SPINLOCK(bts_table_lock);

static struct workqueue_struct *bts_release_queue;

static void bts_record(struct bts_tracee *tracee, const struct ptrace_bts_record *record)
{
	lockdep_assert_held(&tracee->lock);
	if (!tracee->ended)
		bts_ring_append(tracee->ring, record);
}

void bts_record_branch(struct bts_tracee *tracee, u64 from, u64 to)
{
	struct ptrace_bts_record record = { .qualifier = PTRACE_BTS_BRANCH,
					    .branch = { .from = from, .to = to } };

	bts_record(tracee, &record);
}

void bts_record_gap(struct bts_tracee *tracee, u64 reason, u64 address)
{
	struct ptrace_bts_record record = { .qualifier = PTRACE_BTS_GAP,
					    .gap = { .reason = reason, .address = address } };

	bts_record(tracee, &record);
}

static u64 bts_clock(const struct bts_tracee *tracee)
{
	return ktime_get_ns() + tracee->clock_offset;
}

static void bts_record_switch(struct bts_tracee *tracee, u64 qualifier)
{
	struct ptrace_bts_record record = { .qualifier = qualifier };

	record.sched.clock = bts_clock(tracee);
	if (qualifier == PTRACE_BTS_TASK_ARRIVES)
		bts_ring_note_arrival(tracee->ring, record.sched.clock);
	else
		bts_ring_note_departure(tracee->ring, record.sched.clock);
	if (tracee->flags & PTRACE_BTS_O_SCHED) {
		record.sched.pid = task_pid_nr_ns(tracee->task, tracee->pid_ns);
		bts_record(tracee, &record);
	}
}

u64 bts_room(const struct bts_tracee *tracee)
{
	return tracee->ring->capacity - bts_ring_held(tracee->ring);
}

static void bts_flush_source(struct bts_tracee *tracee)
{
	const struct bts_source *source = bts_active_source(tracee);

	if (source && source->flush)
		source->flush(tracee);
}

void bts_tracee_refresh(struct bts_tracee *tracee)
{
	const struct bts_source *source = bts_active_source(tracee);

	if (source && source->revive)
		source->revive(tracee);
	raw_spin_lock_irq(&tracee->lock);
	bts_flush_source(tracee);
	raw_spin_unlock_irq(&tracee->lock);
}

void bts_tracee_suspend(struct bts_tracee *tracee)
{
	const struct bts_source *source = bts_active_source(tracee);

	if (source && source->suspend)
		source->suspend(tracee);
}

static void bts_freeze(struct bts_tracee *tracee)
{
	bool exited = READ_ONCE(tracee->task->flags) & PF_EXITING;

	bts_flush_source(tracee);
	if (tracee->ring->state->arrived) {
		/* A thread that is reaped before its last switch still departs in the trace. */
		if (exited)
			bts_record_switch(tracee, PTRACE_BTS_TASK_DEPARTS);
		else
			bts_ring_note_departure(tracee->ring, bts_clock(tracee));
	}
	bts_ring_freeze(tracee->ring, exited ? PTRACE_BTS_EXITED : PTRACE_BTS_DETACHED);
	tracee->ended = true;

	raw_spin_lock(&bts_table_lock);
	hash_del_rcu(&tracee->table_node);
	raw_spin_unlock(&bts_table_lock);
}

/*
 * Only the thread itself is meant to change its list of notifiers, and KVM has
 * it do so. Here the thread is either the caller or off its CPU. If it wakes
 * meanwhile, it either finds our notifier and waits for the lock, or finds it
 * gone; the order of the stores makes sure that the list is whole by then.
 */
static void bts_unlink_notifier(struct bts_tracee *tracee)
{
	struct hlist_node *link = &tracee->notifier.link;

	if (link->next)
		WRITE_ONCE(link->next->pprev, link->pprev);
	smp_store_release(link->pprev, link->next); /* see above */
}

void bts_tracee_end(struct bts_tracee *tracee)
{
	bool unlinked = false;
	unsigned long flags;

	raw_spin_lock_irqsave(&tracee->lock, flags);
	if (!tracee->ended) {
		bts_freeze(tracee);
		unlinked = !tracee->on_cpu;
		if (unlinked)
			bts_unlink_notifier(tracee);
	}
	raw_spin_unlock_irqrestore(&tracee->lock, flags);
	if (unlinked)
		queue_work(bts_release_queue, &tracee->release);
}

/* Takes every mark of ours off the current thread and its CPU. */
static void bts_leave_cpu(struct bts_tracee *tracee)
{
	bts_tracee_suspend(tracee);
	user_return_notifier_unregister(this_cpu_ptr(&bts_return_notifier));
	this_cpu_write(bts_running, NULL);
	tracee->on_cpu = false;
	if (tracee->ended) {
		bts_unlink_notifier(tracee);
		/* Waking a worker needs the runqueue lock, which the caller may hold. */
		irq_work_queue(&tracee->release_soon);
	}
}

/*
 * The hook on __ptrace_unlink() has ended the tracee by the time that the
 * thread is untraced, unless the compiler has inlined that call. Then the
 * thread finds out for itself, here, at its next switch or return to user mode.
 */
static void bts_end_if_untraced(struct bts_tracee *tracee)
{
	if (!tracee->ended && !READ_ONCE(current->ptrace))
		bts_freeze(tracee);
}

static void bts_sched_in(struct preempt_notifier *notifier, int cpu)
{
	struct bts_tracee *tracee = container_of(notifier, struct bts_tracee, notifier);
	unsigned long flags;

	raw_spin_lock_irqsave(&tracee->lock, flags);
	if (!tracee->ended) {
		tracee->on_cpu = true;
		this_cpu_write(bts_running, tracee);
		user_return_notifier_register(this_cpu_ptr(&bts_return_notifier));
		bts_record_switch(tracee, PTRACE_BTS_TASK_ARRIVES);
	}
	raw_spin_unlock_irqrestore(&tracee->lock, flags);
}

static void bts_sched_out(struct preempt_notifier *notifier, struct task_struct *next)
{
	struct bts_tracee *tracee = container_of(notifier, struct bts_tracee, notifier);

	raw_spin_lock(&tracee->lock);
	bts_end_if_untraced(tracee);
	if (!tracee->ended) {
		/* It may record, and that belongs before the departure. */
		bts_tracee_suspend(tracee);
		bts_flush_source(tracee);
		bts_record_switch(tracee, PTRACE_BTS_TASK_DEPARTS);
		if (READ_ONCE(current->__state) == TASK_DEAD)
			bts_freeze(tracee);
	}
	bts_leave_cpu(tracee);
	raw_spin_unlock(&tracee->lock);
}

static struct preempt_ops bts_preempt_ops = {
	.sched_in = bts_sched_in,
	.sched_out = bts_sched_out,
};

/* Runs with interrupts off, after the last change to the thread's registers. */
static void bts_return_to_user(struct user_return_notifier *notifier)
{
	struct bts_tracee *tracee = bts_current();
	const struct bts_source *source = bts_active_source(tracee);

	raw_spin_lock(&tracee->lock);
	bts_end_if_untraced(tracee);
	if (tracee->ended) {
		bts_leave_cpu(tracee);
	} else {
		bts_flush_source(tracee);
		if (source && source->resume)
			source->resume(tracee, current_pt_regs());
		bts_stop_resume(tracee);
	}
	raw_spin_unlock(&tracee->lock);
}

static void bts_release(struct work_struct *work)
{
	struct bts_tracee *tracee = container_of(work, struct bts_tracee, release);
	const struct bts_source *source = bts_active_source(tracee);

	/* The thread may have queued this from inside the lock. */
	raw_spin_lock_irq(&tracee->lock);
	raw_spin_unlock_irq(&tracee->lock);

	if (source && source->stop)
		source->stop(tracee);
	bts_ring_put(tracee->ring);
	bts_tracee_discard(tracee);
}

static void bts_release_soon(struct irq_work *work)
{
	queue_work(bts_release_queue,
		   &container_of(work, struct bts_tracee, release_soon)->release);
}

struct bts_tracee *bts_tracee_create(struct task_struct *task)
{
	struct bts_tracee *tracee = kzalloc(sizeof(*tracee), GFP_KERNEL_ACCOUNT);
	struct timespec64 offset = {};
	int err;

	if (!tracee)
		return ERR_PTR(-ENOMEM);
	err = bts_watch_get();
	if (err) {
		kfree(tracee);
		return ERR_PTR(err);
	}
	__module_get(THIS_MODULE);
	raw_spin_lock_init(&tracee->lock);
	tracee->task = get_task_struct(task);
	tracee->pid_ns = get_pid_ns(task_active_pid_ns(current));
	timens_add_monotonic(&offset);
	tracee->clock_offset = timespec64_to_ns(&offset);
	preempt_notifier_init(&tracee->notifier, &bts_preempt_ops);
	init_irq_work(&tracee->release_soon, bts_release_soon);
	INIT_WORK(&tracee->release, bts_release);
	return tracee;
}

void bts_tracee_discard(struct bts_tracee *tracee)
{
	put_pid_ns(tracee->pid_ns);
	put_task_struct(tracee->task);
	kfree_rcu(tracee, rcu);
	bts_watch_put();
	module_put(THIS_MODULE);
}

void bts_tracee_attach(struct bts_tracee *tracee)
{
	/* preempt_notifier_register() serves the current thread only. */
	hlist_add_head(&tracee->notifier.link, &tracee->task->preempt_notifiers);

	raw_spin_lock_irq(&bts_table_lock);
	hash_add_rcu(bts_table, &tracee->table_node, (unsigned long)tracee->task);
	raw_spin_unlock_irq(&bts_table_lock);
}

struct bts_tracee *bts_tracee_find(const struct task_struct *task)
{
	struct bts_tracee *tracee;

	rcu_read_lock();
	hash_for_each_possible_rcu(bts_table, tracee, table_node, (unsigned long)task)
		if (tracee->task == task)
			break;
	rcu_read_unlock();
	return tracee;
}

void bts_tracees_settle(void)
{
	flush_workqueue(bts_release_queue);
}

int bts_tracees_init(void)
{
	int cpu;

	bts_release_queue = alloc_workqueue("ptrace_bts", WQ_UNBOUND, 0);
	if (!bts_release_queue)
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		per_cpu(bts_return_notifier, cpu).on_user_return = bts_return_to_user;
	preempt_notifier_inc();
	return 0;
}

void bts_tracees_exit(void)
{
	destroy_workqueue(bts_release_queue);
	preempt_notifier_dec();
}
