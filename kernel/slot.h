/* SPDX-License-Identifier: GPL-2.0 */
/* A thread's claim on the processor's one Branch Trace Store, which perf hands out. */
#ifndef BTS_SLOT_H
#define BTS_SLOT_H

#include <linux/perf_event.h>

/* Whether every CPU of this machine has a store that records correctly. */
bool bts_slot_exists(void);

/*
 * Has perf turn the store on whenever @task runs in user mode. Fails with
 * -EBUSY, -ENOMEM or -EOPNOTSUPP. perf_event_release_kernel() ends the claim.
 * May sleep.
 */
struct perf_event *bts_slot_claim(struct task_struct *task);

/* Whether the store of this CPU is recording for @claim. Needs interrupts off. */
static inline bool bts_slot_held(const struct perf_event *claim)
{
	return READ_ONCE(claim->state) == PERF_EVENT_STATE_ACTIVE &&
	       READ_ONCE(claim->oncpu) == smp_processor_id() &&
	       claim->hw.idx == INTEL_PMC_IDX_FIXED_BTS;
}

/* perf drops a claim for good when a rival wins, and at the exec of a set-uid program. */
static inline bool bts_slot_dropped(const struct perf_event *claim)
{
	return READ_ONCE(claim->state) < PERF_EVENT_STATE_INACTIVE;
}

#endif /* BTS_SLOT_H */
