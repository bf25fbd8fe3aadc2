// SPDX-License-Identifier: GPL-2.0
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/vmalloc.h>

#include "ring.h"

static_assert(BTS_RECORD_SIZE == 24);
static_assert(offsetof(struct ptrace_bts_state, version) == 64);
static_assert(PTRACE_BTS_COUNTERS_OFFSET + BTS_COUNTER_COUNT * sizeof(u64) <= 128);

#define BTS_NEVER S64_MAX

/*
 * The charge is the user's, as for perf's and io_uring's buffers. A charge to
 * the process would vanish with it while its descriptors live on elsewhere.
 */
static bool bts_ring_charge(struct bts_ring *ring, const struct bts_ring *old)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	struct user_struct *user = current_user();

	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return true;
	/* A ring that no descriptor holds is freed as soon as it is replaced. */
	if (old && old->charged == user && kref_read(&old->refs) == 1)
		limit += old->pages;
	if (atomic_long_add_return(ring->pages, &user->locked_vm) > limit) {
		atomic_long_sub(ring->pages, &user->locked_vm);
		return false;
	}
	ring->charged = get_uid(user);
	return true;
}

/*
 * Not by vmalloc(): when that fails, Linux 7 leaves its pages to a worker to free. Until then the
 * cgroup is at its limit, and the tracer's next allocation gets it killed.
 */
static void *bts_ring_map_pages(struct bts_ring *ring, gfp_t gfp)
{
	unsigned long page;

	ring->page_list = kvcalloc(ring->pages, sizeof(*ring->page_list), gfp);
	if (!ring->page_list)
		return NULL;
	for (page = 0; page < ring->pages; page++) {
		ring->page_list[page] = alloc_page(gfp);
		if (!ring->page_list[page] || fatal_signal_pending(current))
			return NULL;
		cond_resched();
	}
	return vmap(ring->page_list, ring->pages, VM_MAP, PAGE_KERNEL);
}

static void bts_ring_free_pages(struct bts_ring *ring)
{
	unsigned long page;

	if (!ring->page_list)
		return;
	vunmap(ring->state);
	for (page = 0; page < ring->pages && ring->page_list[page]; page++) {
		__free_page(ring->page_list[page]);
		cond_resched();
	}
	kvfree(ring->page_list);
}

static void bts_ring_free(struct kref *refs)
{
	struct bts_ring *ring = container_of(refs, struct bts_ring, refs);

	irq_work_sync(&ring->wake);
	bts_ring_free_pages(ring);
	if (ring->charged) {
		atomic_long_sub(ring->pages, &ring->charged->locked_vm);
		free_uid(ring->charged);
	}
	kfree(ring);
}

void bts_ring_put(struct bts_ring *ring)
{
	kref_put(&ring->refs, bts_ring_free);
}

static void bts_ring_wake(struct irq_work *work)
{
	wake_up_all(&container_of(work, struct bts_ring, wake)->pollers);
}

static void bts_ring_continue(struct bts_ring *ring, const struct bts_ring *old)
{
	struct ptrace_bts_state *state = ring->state;
	u64 sequence;

	state->written = old->state->written;
	state->oldest = state->written - min_t(u64, bts_ring_held(old), ring->capacity);
	state->lost = old->state->lost + (state->oldest - old->state->oldest);
	memcpy(ring->counters, old->counters, BTS_COUNTER_COUNT * sizeof(u64));
	ring->next = state->written % ring->capacity;
	for (sequence = state->oldest; sequence < state->written; sequence++) {
		*bts_ring_slot(ring, sequence) = *bts_ring_slot(old, sequence);
		if (sequence % 4096 == 0)
			cond_resched();
	}
}

struct bts_ring *bts_ring_create(u32 capacity, const struct bts_ring *old)
{
	/* A ring too big for the cgroup should fail the request, not kill a process. */
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL;
	struct bts_ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);

	if (!ring)
		return NULL;
	kref_init(&ring->refs);
	init_waitqueue_head(&ring->pollers);
	init_irq_work(&ring->wake, bts_ring_wake);
	atomic64_set(&ring->wake_at, BTS_NEVER);
	ring->capacity = capacity;
	ring->pages = 1 + DIV_ROUND_UP(capacity * BTS_RECORD_SIZE, PAGE_SIZE);
	if (bts_ring_charge(ring, old))
		ring->state = bts_ring_map_pages(ring, gfp);
	if (!ring->state) {
		bts_ring_put(ring);
		return NULL;
	}

	ring->counters = (void *)ring->state + PTRACE_BTS_COUNTERS_OFFSET;
	ring->records = (void *)ring->state + PAGE_SIZE;
	ring->state->capacity = capacity;
	ring->state->record_size = BTS_RECORD_SIZE;
	ring->state->ring_offset = PAGE_SIZE;
	ring->state->map_size = ring->pages << PAGE_SHIFT;
	ring->state->counter_count = BTS_COUNTER_COUNT;
	if (old)
		bts_ring_continue(ring, old);
	return ring;
}

static void bts_add(u64 *value, u64 amount)
{
	WRITE_ONCE(*value, *value + amount);
}

/* The writer's half of a sequence lock whose readers are in user space. */
static void bts_update_begin(struct ptrace_bts_state *state)
{
	bts_add(&state->version, 1);
	smp_wmb(); /* the version is odd before any value changes */
}

static void bts_update_end(struct ptrace_bts_state *state)
{
	smp_wmb(); /* every value has changed before the version is even */
	bts_add(&state->version, 1);
}

void bts_ring_append(struct bts_ring *ring, const struct ptrace_bts_record *record)
{
	struct ptrace_bts_state *state = ring->state;

	bts_update_begin(state);
	if (bts_ring_held(ring) == ring->capacity) {
		bts_add(&state->oldest, 1);
		bts_add(&state->lost, 1);
		smp_wmb(); /* a reader that sees the slot change also sees it given up */
	}
	ring->records[ring->next] = *record;
	if (++ring->next == ring->capacity)
		ring->next = 0;
	smp_store_release(&state->written, state->written + 1); /* publishes the record */
	if (record->qualifier == PTRACE_BTS_BRANCH)
		bts_add(&ring->counters[PTRACE_BTS_COUNTER_BRANCHES], 1);
	bts_update_end(state);

	smp_mb(); /* pairs with bts_ring_wake_at(): one of the two sees the other's store */
	if (state->written >= atomic64_read(&ring->wake_at)) {
		/* Each poller that is not yet satisfied asks again when woken. */
		atomic64_set(&ring->wake_at, BTS_NEVER);
		irq_work_queue(&ring->wake);
	}
}

void bts_ring_wake_at(struct bts_ring *ring, u64 written)
{
	s64 earliest = atomic64_read(&ring->wake_at);

	while (written < earliest && !atomic64_try_cmpxchg(&ring->wake_at, &earliest, written))
		;
	smp_mb(); /* before the caller looks at state->written; see bts_ring_append() */
}

void bts_ring_note_arrival(struct bts_ring *ring, u64 clock)
{
	bts_update_begin(ring->state);
	WRITE_ONCE(ring->state->arrived, clock);
	bts_update_end(ring->state);
}

void bts_ring_note_departure(struct bts_ring *ring, u64 clock)
{
	bts_update_begin(ring->state);
	bts_add(&ring->counters[PTRACE_BTS_COUNTER_CPU_TIME], clock - ring->state->arrived);
	bts_add(&ring->counters[PTRACE_BTS_COUNTER_SWITCHES], 1);
	WRITE_ONCE(ring->state->arrived, 0);
	bts_update_end(ring->state);
}

void bts_ring_clear(struct bts_ring *ring)
{
	bts_update_begin(ring->state);
	WRITE_ONCE(ring->state->oldest, ring->state->written);
	bts_update_end(ring->state);
}

void bts_ring_freeze(struct bts_ring *ring, u64 status)
{
	bts_update_begin(ring->state);
	smp_store_release(&ring->state->status, status); /* whoever sees it sees every record */
	bts_update_end(ring->state);
	irq_work_queue(&ring->wake);
}
