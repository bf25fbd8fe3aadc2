// SPDX-License-Identifier: GPL-2.0
#include <linux/sched.h>
#include <asm/cpufeature.h>

#include "slot.h"

/* Nehalem to Ivy Bridge can store a wrong source address (erratum AAJ122 and its successors). */
static bool bts_has_erratum(const struct cpuinfo_x86 *cpu)
{
	static const u8 models[] = { 0x1a, 0x1e, 0x1f, 0x2e, 0x25, 0x2c, 0x2f, 0x2a, 0x2d, 0x3a };

	return cpu->x86 == 6 && memchr(models, cpu->x86_model, sizeof(models));
}

bool bts_slot_exists(void)
{
	/*
	 * Without the feature the same claim makes an ordinary counter. On a
	 * hybrid processor it would follow the thread on one kind of core only.
	 */
	return boot_cpu_has(X86_FEATURE_BTS) && boot_cpu_has(X86_FEATURE_ARCH_PERFMON) &&
	       !boot_cpu_has(X86_FEATURE_HYBRID_CPU) && !bts_has_erratum(&boot_cpu_data);
}

/* perf takes a sample of every branch to mean the store. Pinned, it is never multiplexed. */
static struct perf_event *bts_create_counter(struct task_struct *task)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
		.sample_period = 1,
		.pinned = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};

	return perf_event_create_kernel_counter(&attr, -1, task, NULL, NULL);
}

static bool bts_is_rival(const struct perf_event *other, const struct perf_event *claim)
{
	return other != claim && !bts_slot_dropped(other) && other->pmu == claim->pmu &&
	       !other->attr.freq && other->hw.sample_period == 1 &&
	       !((other->hw.config ^ claim->hw.config) & INTEL_ARCH_EVENT_MASK);
}

/* perf would accept both claims, and then starve one of them in silence. */
static bool bts_thread_has_rival(struct perf_event *claim)
{
	struct perf_event_context *context = claim->ctx;
	struct perf_event *other;
	bool found = false;

	mutex_lock(&context->mutex);
	list_for_each_entry(other, &context->event_list, event_entry)
		found |= bts_is_rival(other, claim);
	mutex_unlock(&context->mutex);
	return found;
}

/*
 * A claim pinned to a CPU beats a thread's, but that shows only when the thread
 * runs. So try with one that is running: the caller.
 */
static bool bts_cpu_has_rival(void)
{
	struct perf_event *trial = bts_create_counter(current);
	bool found;

	if (IS_ERR(trial))
		return false;
	found = bts_slot_dropped(trial) && !bts_thread_has_rival(trial);
	perf_event_release_kernel(trial);
	return found;
}

struct perf_event *bts_slot_claim(struct task_struct *task)
{
	struct perf_event *claim = bts_create_counter(task);

	/* Haswell, for one, refuses a period of 1 with EINVAL. */
	if (IS_ERR(claim))
		return PTR_ERR(claim) == -EBUSY || PTR_ERR(claim) == -ENOMEM ? claim
									     : ERR_PTR(-EOPNOTSUPP);
	if (bts_thread_has_rival(claim) || bts_cpu_has_rival()) {
		perf_event_release_kernel(claim);
		return ERR_PTR(-EBUSY);
	}
	return claim;
}
