// SPDX-License-Identifier: GPL-2.0
/* Every request but CONFIG. ptrace_bts(2) is their contract. */
#include <linux/uaccess.h>

#include "requests.h"
#include "stop.h"
#include "tracee.h"

/* How many records one copy to user space takes, between two chances to reschedule. */
#define BTS_COPY_RECORDS 4096ULL

static long bts_request_status(struct bts_tracee *tracee, void __user *to, unsigned long size)
{
	struct ptrace_bts_config config = {
		.size = tracee->ring->capacity * BTS_RECORD_SIZE,
		.flags = tracee->flags | tracee->source->flag,
		.signal = tracee->signal,
		.bts_size = BTS_RECORD_SIZE,
	};

	if (size < sizeof(config))
		return -EIO;
	if (copy_to_user(to, &config, sizeof(config)))
		return -EFAULT;
	return sizeof(config);
}

static long bts_request_get(const struct bts_ring *ring, void __user *to, unsigned long index)
{
	if (index >= bts_ring_held(ring))
		return -EINVAL;
	if (copy_to_user(to, bts_ring_slot(ring, ring->state->written - 1 - index),
			 BTS_RECORD_SIZE))
		return -EFAULT;
	return BTS_RECORD_SIZE;
}

static long bts_request_clear(struct bts_tracee *tracee)
{
	raw_spin_lock_irq(&tracee->lock);
	bts_ring_clear(tracee->ring);
	bts_stop_reset(tracee);
	raw_spin_unlock_irq(&tracee->lock);
	return 0;
}

static long bts_request_drain(struct bts_tracee *tracee, struct ptrace_bts_record __user *to,
			      unsigned long size)
{
	const struct bts_ring *ring = tracee->ring;
	u64 held = bts_ring_held(ring), done, run;

	if (size / BTS_RECORD_SIZE < held)
		return -EIO;
	for (done = 0; done < held; done += run) {
		const struct ptrace_bts_record *from =
			bts_ring_slot(ring, ring->state->oldest + done);

		run = min3(held - done, (u64)(ring->records + ring->capacity - from),
			   BTS_COPY_RECORDS);
		if (copy_to_user(to + done, from, run * BTS_RECORD_SIZE))
			return -EFAULT;
		cond_resched();
	}
	bts_request_clear(tracee);
	return held;
}

/* Copies @from[0], @from[-1] and so on. Word by word, which spares a buffer to turn them in. */
static int bts_copy_reversed(struct ptrace_bts_record __user *to,
			     const struct ptrace_bts_record *from, u64 count)
{
	if (!user_write_access_begin(to, count * BTS_RECORD_SIZE))
		return -EFAULT;
	for (; count; count--, to++, from--) {
		unsafe_put_user(from->qualifier, &to->qualifier, fault);
		unsafe_put_user(from->branch.from, &to->branch.from, fault);
		unsafe_put_user(from->branch.to, &to->branch.to, fault);
	}
	user_write_access_end();
	return 0;
fault:
	user_write_access_end();
	return -EFAULT;
}

/* Copies the @count records before @end, which the ring holds, newest first. */
static int bts_copy_backwards(const struct bts_ring *ring, struct ptrace_bts_record __user *to,
			      u64 end, u64 count)
{
	u64 done, run;

	for (done = 0; done < count; done += run) {
		const struct ptrace_bts_record *from = bts_ring_slot(ring, end - 1 - done);

		run = min3(count - done, (u64)(from - ring->records + 1), BTS_COPY_RECORDS);
		if (bts_copy_reversed(to + done, from, run))
			return -EFAULT;
		cond_resched();
	}
	return 0;
}

static long bts_request_read(const struct bts_ring *ring, void __user *addr, unsigned long size)
{
	struct ptrace_bts_read read;
	u64 count;

	if (size < sizeof(read))
		return -EIO;
	if (copy_from_user(&read, addr, sizeof(read)))
		return -EFAULT;
	read.oldest = ring->state->oldest;
	read.written = ring->state->written;
	read.lost = ring->state->lost;
	read.end = min(read.end, read.written);
	count = read.end > read.oldest ? min(read.count, read.end - read.oldest) : 0;
	if (bts_copy_backwards(ring, u64_to_user_ptr(read.records), read.end, count) ||
	    copy_to_user(addr, &read, sizeof(read)))
		return -EFAULT;
	return count;
}

static long bts_request_open(struct bts_ring *ring, void __user *reserved, unsigned long watermark)
{
	if (reserved || watermark > ring->capacity)
		return -EINVAL;
	return bts_descriptor_open(ring, watermark);
}

long bts_request(struct task_struct *child, long request, void __user *addr, unsigned long data)
{
	struct bts_tracee *tracee = bts_tracee_find(child);

	if (tracee)
		bts_tracee_refresh(tracee);
	if (request == PTRACE_BTS_CONFIG)
		return bts_request_config(child, addr, data);
	if (!tracee)
		return -ESRCH;

	switch (request) {
	case PTRACE_BTS_STATUS:
		return bts_request_status(tracee, addr, data);
	case PTRACE_BTS_SIZE:
		return bts_ring_held(tracee->ring);
	case PTRACE_BTS_GET:
		return bts_request_get(tracee->ring, addr, data);
	case PTRACE_BTS_CLEAR:
		return bts_request_clear(tracee);
	case PTRACE_BTS_DRAIN:
		return bts_request_drain(tracee, addr, data);
	case PTRACE_BTS_READ:
		return bts_request_read(tracee->ring, addr, data);
	case PTRACE_BTS_OPEN:
		return bts_request_open(tracee->ring, addr, data);
	default:
		return -EIO;
	}
}
