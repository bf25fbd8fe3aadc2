// SPDX-License-Identifier: GPL-2.0
/* PTRACE_BTS_CONFIG. All that can fail comes first, so that a failure changes nothing. */
#include <linux/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "requests.h"
#include "stop.h"
#include "tracee.h"

#define BTS_MODE_FLAGS (PTRACE_BTS_O_TRACE | PTRACE_BTS_O_SCHED | PTRACE_BTS_O_SIGNAL)
#define BTS_SOURCE_FLAGS (PTRACE_BTS_O_TRAP | PTRACE_BTS_O_HARDWARE)

unsigned long bts_max_size = SZ_16M;

static int bts_check_config(const struct ptrace_bts_config *config)
{
	if (config->flags & ~(BTS_MODE_FLAGS | BTS_SOURCE_FLAGS | PTRACE_BTS_O_ALLOC))
		return -EINVAL;
	if ((config->flags & BTS_SOURCE_FLAGS) == BTS_SOURCE_FLAGS)
		return -EINVAL;
	if ((config->flags & PTRACE_BTS_O_SIGNAL) &&
	    (!config->signal || !valid_signal(config->signal) || config->signal == SIGKILL))
		return -EINVAL;
	if (!(config->flags & PTRACE_BTS_O_ALLOC))
		return 0;
	if (config->size > READ_ONCE(bts_max_size))
		return -E2BIG;
	return config->size && config->size < BTS_RECORD_SIZE ? -EINVAL : 0;
}

/* Checks that @source can serve, and starts it if it has to record and does not yet. */
static const struct bts_source *
bts_try_source(struct bts_tracee *tracee, const struct bts_source *source, u32 flags, u32 capacity)
{
	bool records = flags & PTRACE_BTS_O_TRACE;
	int err = source->probe();

	if (!err && !bts_stop_fits(capacity, flags, records ? source : NULL))
		err = -EINVAL;
	if (!err && records && source != bts_active_source(tracee))
		err = source->start(tracee);
	return err ? ERR_PTR(err) : source;
}

static const struct bts_source *bts_choose_source(struct bts_tracee *tracee, u32 flags,
						  u32 capacity)
{
	const struct bts_source *source;

	if (flags & PTRACE_BTS_O_TRAP)
		return bts_try_source(tracee, &bts_trap_source, flags, capacity);
	source = bts_try_source(tracee, &bts_hardware_source, flags, capacity);
	if (IS_ERR(source) && !(flags & PTRACE_BTS_O_HARDWARE))
		source = bts_try_source(tracee, &bts_trap_source, flags, capacity);
	return source;
}

static void bts_commit(struct bts_tracee *tracee, const struct ptrace_bts_config *config,
		       const struct bts_source *source, struct bts_ring *ring)
{
	const struct bts_source *old_source = bts_active_source(tracee);
	struct bts_ring *old_ring = tracee->ring;
	bool resized = old_ring && old_ring != ring;

	raw_spin_lock_irq(&tracee->lock);
	tracee->ring = ring;
	tracee->source = source;
	tracee->flags = config->flags & BTS_MODE_FLAGS;
	tracee->signal = config->flags & PTRACE_BTS_O_SIGNAL ? config->signal : 0;
	bts_stop_reset(tracee);
	if (resized)
		bts_ring_freeze(old_ring, PTRACE_BTS_RESIZED);
	raw_spin_unlock_irq(&tracee->lock);

	if (old_source && old_source != bts_active_source(tracee) && old_source->stop)
		old_source->stop(tracee);
	if (resized)
		bts_ring_put(old_ring);
}

static int bts_configure(struct bts_tracee *tracee, const struct ptrace_bts_config *config)
{
	u32 capacity = config->size / BTS_RECORD_SIZE;
	struct bts_ring *ring = tracee->ring;
	const struct bts_source *source;

	if ((config->flags & PTRACE_BTS_O_ALLOC) && (!ring || ring->capacity != capacity)) {
		ring = bts_ring_create(capacity, tracee->ring);
		if (!ring)
			return -ENOMEM;
	}
	source = bts_choose_source(tracee, config->flags, ring->capacity);
	if (IS_ERR(source)) {
		if (ring != tracee->ring)
			bts_ring_put(ring);
		return PTR_ERR(source);
	}
	bts_commit(tracee, config, source, ring);
	return 0;
}

static int bts_configure_first(struct task_struct *child, const struct ptrace_bts_config *config)
{
	struct bts_tracee *tracee;
	int err;

	if (!(config->flags & PTRACE_BTS_O_ALLOC))
		return -EINVAL;
	tracee = bts_tracee_create(child);
	if (IS_ERR(tracee))
		return PTR_ERR(tracee);
	err = bts_configure(tracee, config);
	if (err)
		bts_tracee_discard(tracee);
	else
		bts_tracee_attach(tracee);
	return err;
}

long bts_request_config(struct task_struct *child, const void __user *addr, unsigned long size)
{
	struct bts_tracee *tracee = bts_tracee_find(child);
	struct ptrace_bts_config config;
	int err;

	if (size < sizeof(config))
		return -EIO;
	if (copy_from_user(&config, addr, sizeof(config)))
		return -EFAULT;
	err = bts_check_config(&config);
	if (err)
		return err;

	if ((config.flags & PTRACE_BTS_O_ALLOC) && !config.size) {
		if (tracee) {
			bts_tracee_end(tracee);
			bts_stop_withdraw(child);
		}
		bts_tracees_settle();
		return 0;
	}
	/* What a thread held when it was detached a moment ago must not stand in the way. */
	bts_tracees_settle();
	err = tracee ? bts_configure(tracee, &config) : bts_configure_first(child, &config);
	return err ?: (long)sizeof(config);
}
