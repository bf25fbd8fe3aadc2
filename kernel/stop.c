// SPDX-License-Identifier: GPL-2.0
/*
 * No signal is ever queued for the SIGNAL stop. The thread is sent to look for
 * one, and dequeue_signal() is made to answer with ours; the kernel then stops
 * the thread for its tracer as it does for any signal. So the program's mask,
 * handlers and pending signals play no part, and are left as they were.
 *
 * The stop is due while the room in the ring is down to stop_at_room. A tracer
 * that resumes the thread without making room gets another stop after the next
 * record: stop_after holds the count of records that has to be passed first.
 */
#include <linux/irq_work.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <asm/syscall.h>

#include "compat.h"
#include "stop.h"
#include "tracee.h"

/* The value of stop_after from the stop until the thread is back in user mode. */
#define BTS_STOP_TAKEN U64_MAX

/* The stop's own departure and arrival must fit into half of the ring. */
#define BTS_MIN_SCHED_CAPACITY 4

bool bts_stop_fits(u32 capacity, u32 flags, const struct bts_source *source)
{
	if (!(flags & PTRACE_BTS_O_SIGNAL))
		return true;
	if ((flags & PTRACE_BTS_O_SCHED) && capacity < BTS_MIN_SCHED_CAPACITY)
		return false;
	return !source || source->headroom <= DIV_ROUND_UP(capacity, 2);
}

void bts_stop_reset(struct bts_tracee *tracee)
{
	const struct bts_source *source = bts_active_source(tracee);
	u32 capacity = tracee->ring->capacity;
	u32 headroom = source ? source->headroom : 0;

	/* A thread can't be stopped inside a system call, however often it sleeps there. */
	if (tracee->flags & PTRACE_BTS_O_SCHED)
		headroom += max(32U, capacity / 8);
	tracee->stop_at_room = min(headroom, capacity / 2);
	tracee->stop_after = 0;
}

static bool bts_stop_due(const struct bts_tracee *tracee)
{
	/* A stop would abort the sequence, each time. It leaves no records, so the stop can wait.
	 */
	if (bts_active_source(tracee) == &bts_trap_source && tracee->trap.in_rseq)
		return false;
	/* With no tracer to take it, the signal would reach the program. */
	return (tracee->flags & PTRACE_BTS_O_SIGNAL) && !tracee->ended &&
	       READ_ONCE(current->ptrace) && bts_room(tracee) <= tracee->stop_at_room &&
	       tracee->ring->state->written > tracee->stop_after;
}

void bts_stop_if_due(struct bts_tracee *tracee)
{
	if (bts_stop_due(tracee))
		set_thread_flag(TIF_SIGPENDING);
}

static void bts_kicked(struct irq_work *work)
{
	struct bts_tracee *tracee = bts_current();

	/* A system call must not be interrupted. Its return will kick again. */
	if (!tracee || syscall_get_nr(current, task_pt_regs(current)) >= 0)
		return;
	raw_spin_lock(&tracee->lock);
	bts_stop_if_due(tracee);
	raw_spin_unlock(&tracee->lock);
}

static DEFINE_PER_CPU(struct irq_work, bts_kick_work);

void bts_kick(void)
{
	irq_work_queue(this_cpu_ptr(&bts_kick_work));
}

void bts_stop_resume(struct bts_tracee *tracee)
{
	if (tracee->stop_after == BTS_STOP_TAKEN)
		tracee->stop_after = tracee->ring->state->written;
	/* It is too late for signals on this way out of the kernel. */
	if (bts_stop_due(tracee))
		bts_kick();
}

/* These two stand in for dequeue_signal(). */
static int bts_dequeue_stop(sigset_t *mask, kernel_siginfo_t *info, enum pid_type *type)
{
	clear_siginfo(info);
	info->si_signo = bts_current()->signal;
	info->si_code = PTRACE_BTS_SI_CODE;
	*type = PIDTYPE_PID;
	return info->si_signo;
}

static int bts_dequeue_stop_of(struct task_struct *task, sigset_t *mask, kernel_siginfo_t *info,
			       enum pid_type *type)
{
	return bts_dequeue_stop(mask, info, type);
}

/* Such a signal is one that the thread is dying of. It would bypass the tracer. */
static bool bts_signal_is_immutable(int signal)
{
	const struct sighand_struct *sighand = rcu_dereference_raw(current->sighand);

	return sighand->action[signal - 1].sa.sa_flags & SA_IMMUTABLE;
}

/*
 * The caller holds the siglock, and keeps it until the thread has stopped. So
 * bts_stop_withdraw() either finds the stop, or the tracee had ended before.
 */
void bts_stop_at_dequeue(struct pt_regs *regs)
{
	unsigned long mask = BTS_DEQUEUE_SIGNAL_TAKES_TASK ? regs->si : regs->di;
	struct bts_tracee *tracee = bts_current();

	/* sigtimedwait() and signalfd pass masks of their own. */
	if (!tracee || mask != (unsigned long)&current->blocked)
		return;
	raw_spin_lock(&tracee->lock);
	if (bts_stop_due(tracee) && !bts_signal_is_immutable(tracee->signal)) {
		tracee->stop_after = BTS_STOP_TAKEN;
		regs->ip = BTS_DEQUEUE_SIGNAL_TAKES_TASK ? (unsigned long)bts_dequeue_stop_of
							 : (unsigned long)bts_dequeue_stop;
	}
	raw_spin_unlock(&tracee->lock);
}

bool bts_stop_reported(const struct task_struct *task, unsigned long signal)
{
	const kernel_siginfo_t *info = task->last_siginfo;

	return info && info->si_code == PTRACE_BTS_SI_CODE && info->si_signo == signal;
}

void bts_stop_withdraw(struct task_struct *task)
{
	struct sighand_struct *sighand = rcu_dereference_raw(task->sighand);
	unsigned long flags;

	spin_lock_irqsave(&sighand->siglock, flags);
	/* A stopped thread goes on with the signal in exit_code. */
	if (bts_stop_reported(task, task->exit_code))
		task->exit_code = 0;
	spin_unlock_irqrestore(&sighand->siglock, flags);
}

/* Not a static initialiser: the module loader does not relocate per-CPU data. */
void bts_stop_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(bts_kick_work, cpu) = IRQ_WORK_INIT_HARD(bts_kicked);
}

void bts_stop_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		irq_work_sync(per_cpu_ptr(&bts_kick_work, cpu));
}
