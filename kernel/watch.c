// SPDX-License-Identifier: GPL-2.0
#include <linux/mutex.h>

#include "hook.h"
#include "stop.h"
#include "tracee.h"
#include "watch.h"

/* Patching the kernel is slow, so the hooks outlast a pause between two tracees. */
#define BTS_WATCH_LINGER (2 * HZ)

/* Detach, the tracer's death and the reaping of the thread all come through here. */
static void bts_at_ptrace_unlink(struct pt_regs *regs)
{
	struct task_struct *task = (struct task_struct *)regs->di;
	struct bts_tracee *tracee;

	rcu_read_lock();
	tracee = bts_tracee_find(task);
	if (tracee) {
		bts_tracee_end(tracee);
		bts_stop_withdraw(task);
	}
	rcu_read_unlock();
}

/* A signal frame or a core dump must show the program's own registers. */
static void bts_at_get_signal(struct pt_regs *regs)
{
	struct bts_tracee *tracee;
	unsigned long flags;

	local_irq_save(flags);
	tracee = bts_current();
	if (tracee) {
		raw_spin_lock(&tracee->lock);
		bts_tracee_suspend(tracee);
		raw_spin_unlock(&tracee->lock);
	}
	local_irq_restore(flags);
}

static struct bts_hook bts_hooks[] = {
	{ .function = "__ptrace_unlink", .callback = bts_at_ptrace_unlink },
	{ .function = "get_signal", .callback = bts_at_get_signal },
	{ .function = "dequeue_signal", .callback = bts_stop_at_dequeue, .redirects = true },
};

static DEFINE_MUTEX(bts_watch_lock); /* covers the hooks and both counts */
static unsigned int bts_watch_users;
static unsigned int bts_hooks_installed;

static void bts_remove_unused_hooks(struct work_struct *work)
{
	mutex_lock(&bts_watch_lock);
	while (!bts_watch_users && bts_hooks_installed)
		bts_hook_remove(&bts_hooks[--bts_hooks_installed]);
	mutex_unlock(&bts_watch_lock);
}

static DECLARE_DELAYED_WORK(bts_watch_removal, bts_remove_unused_hooks);

int bts_watch_get(void)
{
	int err = 0;

	mutex_lock(&bts_watch_lock);
	bts_watch_users++;
	while (!err && bts_hooks_installed < ARRAY_SIZE(bts_hooks)) {
		err = bts_hook_install(&bts_hooks[bts_hooks_installed]);
		if (!err)
			bts_hooks_installed++;
	}
	mutex_unlock(&bts_watch_lock);
	if (!err)
		return 0;
	bts_watch_put();
	return err == -ENOMEM || err == -EBUSY ? err : -EOPNOTSUPP;
}

void bts_watch_put(void)
{
	mutex_lock(&bts_watch_lock);
	if (!--bts_watch_users)
		mod_delayed_work(system_long_wq, &bts_watch_removal, BTS_WATCH_LINGER);
	mutex_unlock(&bts_watch_lock);
}

void bts_watch_exit(void)
{
	cancel_delayed_work_sync(&bts_watch_removal);
	bts_remove_unused_hooks(NULL);
}
