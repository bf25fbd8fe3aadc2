/* SPDX-License-Identifier: GPL-2.0 */
/* A ring of records behind its state page, laid out as user space maps them. */
#ifndef BTS_RING_H
#define BTS_RING_H

#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/wait.h>

#include "uapi/ptrace_bts.h"

#define BTS_RECORD_SIZE sizeof(struct ptrace_bts_record)
#define BTS_COUNTER_COUNT 3

/*
 * A ring is live from CONFIG until it is frozen, and is freed with the last
 * reference. The tracee holds one, and so does each open descriptor.
 *
 * There is one writer at a time: whoever holds the tracee's lock. The tracer
 * reads without it, since the thread is then stopped. Descriptors and mappings
 * read at any time, by the protocol in uapi/ptrace_bts.h.
 */
struct bts_ring {
	struct ptrace_bts_state *state; /* the start of the allocation */
	u64 *counters;
	struct ptrace_bts_record *records;
	u32 capacity;
	u32 next; /* written % capacity */

	atomic64_t wake_at; /* the value of written that some poller waits for */
	wait_queue_head_t pollers;
	struct irq_work wake; /* the writer may hold a runqueue lock */

	struct kref refs;
	unsigned long pages;
	struct page **page_list;
	struct user_struct *charged; /* NULL if the tracer had CAP_IPC_LOCK */
};

/*
 * Allocates a ring at the caller's expense, or returns NULL. It continues
 * @old, if given: the same sequence numbers, counters and newest records.
 */
struct bts_ring *bts_ring_create(u32 capacity, const struct bts_ring *old);

/* May sleep. */
void bts_ring_put(struct bts_ring *ring);

/* For the writer. */
void bts_ring_append(struct bts_ring *ring, const struct ptrace_bts_record *record);
void bts_ring_note_arrival(struct bts_ring *ring, u64 clock);
void bts_ring_note_departure(struct bts_ring *ring, u64 clock);
void bts_ring_clear(struct bts_ring *ring);
void bts_ring_freeze(struct bts_ring *ring, u64 status);

/* Asks for the pollers to be woken once @written records have been written. */
void bts_ring_wake_at(struct bts_ring *ring, u64 written);

static inline u64 bts_ring_held(const struct bts_ring *ring)
{
	return ring->state->written - ring->state->oldest;
}

static inline struct ptrace_bts_record *bts_ring_slot(const struct bts_ring *ring, u64 sequence)
{
	return &ring->records[sequence % ring->capacity];
}

/* Returns a new descriptor for @ring, or a negative errno. */
int bts_descriptor_open(struct bts_ring *ring, u64 watermark);

#endif /* BTS_RING_H */
