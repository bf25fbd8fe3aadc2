// SPDX-License-Identifier: GPL-2.0
/*
 * The hardware source: Intel's Branch Trace Store.
 *
 * perf owns the store. It switches it with the thread and takes its interrupt,
 * and would throw our records away, since our counter has no perf buffer. So a
 * hook takes them first, as does every return to user mode.
 *
 * The interrupt is an NMI, where the ring's lock is out of reach. Records
 * therefore pass through a batch for each CPU: store -> batch -> ring. The
 * processor stores only while the thread is in user mode, and the batch is
 * emptied before the thread returns there or leaves the CPU. That keeps the
 * order with every other record, and needs no lock between CPUs.
 */
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <asm/cpu_entry_area.h>
#include <asm/intel_ds.h>

#include "hook.h"
#include "slot.h"
#include "tracee.h"
#include "unobserved.h"

/* As the processor writes it. */
struct bts_stored {
	u64 from;
	u64 to;
	u64 flags;
};

/* A full store, and what the thread adds between the NMI and the interrupt that it asks for. */
#define BTS_BATCH_CAPACITY (BTS_BUFFER_SIZE / sizeof(struct bts_stored) + 256)
/* A batch, its gaps, and what the thread adds before the stop reaches it. */
#define BTS_HEADROOM 3072
static_assert(BTS_BATCH_CAPACITY + 64 <= BTS_HEADROOM);

struct bts_batch {
	bool armed; /* what is in this CPU's store belongs to bts_current() */
	bool overflowed;
	unsigned int count;
	struct ptrace_bts_branch *branches;
};

static DEFINE_PER_CPU(struct bts_batch, bts_batch);
static bool bts_hardware_works;

static bool bts_is_kernel_half(u64 address)
{
	return (s64)address < 0;
}

/* Where kernel code may be, whatever KASLR chose: what is dropped must not give its place away. */
static bool bts_may_be_kernel_code(u64 address)
{
	return address >= __START_KERNEL_map && address < MODULES_END;
}

static void bts_add_to_batch(struct bts_batch *batch, u64 from, u64 to)
{
	if (bts_is_kernel_half(from))
		return;
	if (batch->count < BTS_BATCH_CAPACITY)
		batch->branches[batch->count++] = (struct ptrace_bts_branch){ from, to };
	else
		batch->overflowed = true;
}

/*
 * Moves the store's records to the batch. DEBUGCTL.TR may stay on meanwhile,
 * since BTS_OFF_OS keeps the processor from storing while it is in the kernel.
 *
 * The store's NMI may come late, at any point of this, and perf disowns it if
 * it finds the store empty. So the index never goes back to the base: the first
 * record stays, blanked so that all skip it.
 *
 * That NMI also runs this function, nested. Whichever wins the first exchange
 * gets the later records, and whichever wins the second gets the first record.
 * The batch is not touched before both are settled, which keeps the order.
 */
static void bts_empty_store(struct bts_batch *batch)
{
	struct debug_store *store = &get_cpu_entry_area(smp_processor_id())->cpu_debug_store;
	struct bts_stored *base = (struct bts_stored *)store->bts_buffer_base;
	const struct bts_stored *top, *at;
	u64 first_from;

	if (READ_ONCE(store->bts_index) <= (u64)base)
		return;
	top = (struct bts_stored *)xchg(&store->bts_index, (u64)(base + 1));
	first_from = xchg(&base->from, U64_MAX);

	bts_add_to_batch(batch, first_from, base->to);
	for (at = base + 1; at < top; at++)
		bts_add_to_batch(batch, at->from, at->to);
	if ((u64)(top + 1) > store->bts_absolute_maximum)
		batch->overflowed = true;
}

/*
 * A jump to where kernel code may be looks like an interrupt or a system call,
 * and is dropped like them. But only the jump leaves the thread there.
 */
static void bts_empty_batch(struct bts_tracee *tracee, struct bts_batch *batch)
{
	const struct ptrace_bts_branch *last = NULL;
	unsigned int i;

	for (i = 0; i < batch->count; i++) {
		last = &batch->branches[i];
		if (bts_may_be_kernel_code(last->to))
			continue;
		bts_record_branch(tracee, last->from, last->to);
		bts_note_vsyscall(tracee, last->to);
	}
	if (batch->overflowed)
		bts_record_gap(tracee, PTRACE_BTS_GAP_OVERFLOW, 0);
	else if (last && bts_may_be_kernel_code(current_pt_regs()->ip))
		bts_record_gap(tracee, PTRACE_BTS_GAP_AMBIGUOUS, last->from);
	batch->count = 0;
	batch->overflowed = false;
}

/* A thread that is off its CPU has left nothing behind; one on another CPU flushes for itself. */
static void bts_hardware_flush(struct bts_tracee *tracee)
{
	struct bts_batch *batch = this_cpu_ptr(&bts_batch);

	if (tracee != bts_current() || !batch->armed)
		return;
	bts_empty_store(batch);
	bts_empty_batch(tracee, batch);
}

static void bts_hardware_suspend(struct bts_tracee *tracee)
{
	bts_hardware_flush(tracee);
	this_cpu_write(bts_batch.armed, false);
	bts_rule_out_uprobe(tracee);
	bts_follow_vsyscall(tracee);
}

/* perf can take the slot away only in the kernel, so no loss escapes this check. */
static void bts_hardware_resume(struct bts_tracee *tracee, struct pt_regs *regs)
{
	struct bts_hardware *hardware = &tracee->hardware;
	bool held = bts_slot_held(hardware->claim);

	bts_follow_vsyscall(tracee);
	bts_follow_uprobe(tracee);
	if (!held && !hardware->slot_lost)
		bts_record_gap(tracee, PTRACE_BTS_GAP_SLOT_LOST, regs->ip);
	hardware->slot_lost = !held;
	this_cpu_write(bts_batch.armed, held);
}

/* perf drains the store in its NMI, and when it stops a counter, with interrupts off. */
static void bts_at_drain(struct pt_regs *regs)
{
	struct bts_batch *batch = this_cpu_ptr(&bts_batch);
	struct bts_tracee *tracee = bts_current();

	if (!batch->armed)
		return;
	if (in_nmi()) {
		bts_empty_store(batch);
		if (batch->count)
			bts_kick();
		return;
	}
	/* At once, because an exiting thread may be reaped, and its ring frozen, while it runs. */
	raw_spin_lock(&tracee->lock);
	bts_hardware_flush(tracee);
	batch->armed = false;
	raw_spin_unlock(&tracee->lock);
}

static struct bts_hook bts_drain_hook = {
	.function = "intel_pmu_drain_bts_buffer",
	.callback = bts_at_drain,
};

/* The kernel aborts a restartable sequence by moving the thread, which is no branch. */
static void bts_at_rseq_abort(void *unused, unsigned long ip, unsigned long start,
			      unsigned long length, unsigned long abort)
{
	struct bts_tracee *tracee = bts_current();
	unsigned long flags;

	if (!tracee || bts_active_source(tracee) != &bts_hardware_source)
		return;
	raw_spin_lock_irqsave(&tracee->lock, flags);
	bts_hardware_flush(tracee);
	bts_record_gap(tracee, PTRACE_BTS_GAP_RSEQ, ip);
	raw_spin_unlock_irqrestore(&tracee->lock, flags);
}

static struct tracepoint *bts_rseq_abort;

static void bts_find_rseq_abort(struct tracepoint *tracepoint, void *unused)
{
	if (!strcmp(tracepoint->name, "rseq_ip_fixup"))
		bts_rseq_abort = tracepoint;
}

static int bts_hardware_probe(void)
{
	return bts_hardware_works ? 0 : -EOPNOTSUPP;
}

static int bts_hardware_start(struct bts_tracee *tracee)
{
	struct perf_event *claim = bts_slot_claim(tracee->task);

	if (IS_ERR(claim))
		return PTR_ERR(claim);
	tracee->hardware = (struct bts_hardware){ .claim = claim };
	return 0;
}

static void bts_hardware_stop(struct bts_tracee *tracee)
{
	perf_event_release_kernel(tracee->hardware.claim);
}

static void bts_hardware_revive(struct bts_tracee *tracee)
{
	struct perf_event *claim;

	if (!bts_slot_dropped(tracee->hardware.claim))
		return;
	claim = bts_slot_claim(tracee->task);
	if (IS_ERR(claim))
		return;
	perf_event_release_kernel(tracee->hardware.claim);
	tracee->hardware.claim = claim;
}

static void bts_free_batches(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		kvfree(per_cpu(bts_batch, cpu).branches);
}

static int bts_allocate_batches(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct bts_batch *batch = per_cpu_ptr(&bts_batch, cpu);

		batch->branches = kvmalloc_node(BTS_BATCH_CAPACITY * sizeof(*batch->branches),
						GFP_KERNEL, cpu_to_node(cpu));
		if (!batch->branches)
			return -ENOMEM;
	}
	return 0;
}

/* The module is of use without this source, so a failure only turns the source off. */
static int bts_hardware_init(void)
{
	for_each_kernel_tracepoint(bts_find_rseq_abort, NULL);
	if (!bts_slot_exists() || !bts_rseq_abort)
		return 0;
	if (bts_allocate_batches() || bts_hook_install(&bts_drain_hook))
		return 0;
	bts_hardware_works = !tracepoint_probe_register(bts_rseq_abort, bts_at_rseq_abort, NULL);
	if (!bts_hardware_works)
		bts_hook_remove(&bts_drain_hook);
	return 0;
}

static void bts_hardware_exit(void)
{
	if (bts_hardware_works) {
		tracepoint_probe_unregister(bts_rseq_abort, bts_at_rseq_abort, NULL);
		tracepoint_synchronize_unregister();
		bts_hook_remove(&bts_drain_hook);
	}
	bts_free_batches();
}

const struct bts_source bts_hardware_source = {
	.flag = PTRACE_BTS_O_HARDWARE,
	.headroom = BTS_HEADROOM,
	.init = bts_hardware_init,
	.exit = bts_hardware_exit,
	.probe = bts_hardware_probe,
	.start = bts_hardware_start,
	.stop = bts_hardware_stop,
	.revive = bts_hardware_revive,
	.resume = bts_hardware_resume,
	.suspend = bts_hardware_suspend,
	.flush = bts_hardware_flush,
};
