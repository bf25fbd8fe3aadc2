// SPDX-License-Identifier: GPL-2.0
/*
 * The trap source: the thread is single-stepped without leaving its CPU.
 *
 * At each return to user mode the next instruction is classified and the trap
 * flag set. The debug trap that follows proves that the instruction completed,
 * and shows where it led. If anything else comes first (a fault, an interrupt)
 * the instruction has not run, and the next return starts afresh.
 *
 * The flag is taken back at the trap, and before the thread leaves its CPU or
 * takes a signal. So neither the program nor its tracer ever sees it, and a
 * thread that is off its CPU needs no cleaning up.
 */
#include <linux/kdebug.h>
#include <linux/notifier.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/uprobes.h>
#include <asm/debugreg.h>

#include "compat.h"
#include "stop.h"
#include "tracee.h"
#include "unobserved.h"

/* A trap is certain to be held back by the first of several loads of SS only. */
#define BTS_MAX_SS_LOADS 8

static void bts_take_tf(struct bts_trap *trap, struct pt_regs *regs)
{
	if (regs->flags & X86_EFLAGS_TF)
		return;
	regs->flags |= X86_EFLAGS_TF;
	set_thread_flag(TIF_FORCED_TF); /* so that no child inherits it */
	trap->owns_tf = true;
}

/* Leaves the flag as it is, which is now the program's doing. */
static void bts_disown_tf(struct bts_trap *trap)
{
	if (trap->owns_tf)
		clear_thread_flag(TIF_FORCED_TF);
	trap->owns_tf = false;
}

static void bts_cancel_step(struct bts_trap *trap, struct pt_regs *regs)
{
	if (trap->owns_tf)
		regs->flags &= ~X86_EFLAGS_TF;
	bts_disown_tf(trap);
	trap->stepping = false;
}

/*
 * Inside a restartable sequence the kernel may move the thread at any moment,
 * and a SIGNAL stop would abort it each time. So it leaves one gap, and no branches.
 */
static void bts_follow_rseq(struct bts_tracee *tracee, unsigned long ip)
{
	struct bts_trap *trap = &tracee->trap;
	bool inside = bts_user_in_rseq(ip, &trap->rseq_absent);

	if (inside && !trap->in_rseq)
		bts_record_gap(tracee, PTRACE_BTS_GAP_RSEQ, ip);
	trap->in_rseq = inside;
	trap->rseq_checked_ip = ip;
}

/* The thread is resuming at @ip. */
static void bts_recheck_rseq(struct bts_tracee *tracee, unsigned long ip)
{
	struct bts_trap *trap = &tracee->trap;
	bool moved = ip != trap->rseq_checked_ip;

	/* It may have been aborted out of a sequence whose declaration we had yet to read. */
	if (moved && trap->rseq_absent)
		bts_record_gap(tracee, PTRACE_BTS_GAP_RSEQ, trap->rseq_checked_ip);
	if (moved || trap->rseq_absent)
		bts_follow_rseq(tracee, ip);
}

/* Finds the instruction after which the trap will come. */
static void bts_decode_step(struct bts_step *step)
{
	unsigned int loads;

	step->ip = step->start;
	step->insn = bts_user_insn(step->code, step->ip);
	for (loads = 0; step->insn.kind == BTS_INSN_LOAD_SS && loads < BTS_MAX_SS_LOADS; loads++) {
		step->ip += step->insn.length;
		step->insn = bts_user_insn(step->code, step->ip);
	}
}

static bool bts_uprobe_is_stepping(void)
{
#ifdef CONFIG_UPROBES
	return current->utask && current->utask->active_uprobe;
#else
	return false;
#endif
}

static void bts_trap_resume(struct bts_tracee *tracee, struct pt_regs *regs)
{
	struct bts_trap *trap = &tracee->trap;
	struct bts_step *step = &trap->step;

	bts_cancel_step(trap, regs);
	bts_follow_vsyscall(tracee);
	bts_follow_uprobe(tracee);
	if (bts_uprobe_is_stepping())
		return;
	bts_note_vsyscall(tracee, regs->ip);
	bts_recheck_rseq(tracee, regs->ip);

	step->code = bts_user_code_segment(regs);
	step->start = regs->ip;
	step->sp = regs->sp;
	step->cx = regs->cx;
	step->flags = regs->flags;
	step->by_blocks = test_thread_flag(TIF_BLOCKSTEP);
	bts_decode_step(step);
	/* A system call comes back here by itself, and would copy the flag into r11. */
	if (step->insn.kind == BTS_INSN_SYSCALL) {
		trap->rseq_absent = 0; /* no sequence may make one */
		return;
	}
	trap->stepping = true;
	bts_take_tf(trap, regs);
}

static void bts_trap_suspend(struct bts_tracee *tracee)
{
	bts_cancel_step(&tracee->trap, current_pt_regs());
	bts_rule_out_uprobe(tracee);
	bts_follow_vsyscall(tracee);
}

/* Undoes what our trap flag did to an instruction that reads or writes the flags. */
static void bts_hide_tf(struct bts_trap *trap, struct pt_regs *regs)
{
	const struct bts_step *step = &trap->step;

	if (step->insn.kind == BTS_INSN_POPF || step->insn.kind == BTS_INSN_IRET) {
		bts_disown_tf(trap);
	} else if (step->insn.kind == BTS_INSN_PUSHF && trap->owns_tf &&
		   !bts_user_clear_pushed_tf(regs)) {
		/* The page has just been taken away. Pushing again brings it back. */
		regs->ip = step->start;
		regs->sp = step->sp;
	}
}

static void bts_record_step(struct bts_tracee *tracee, unsigned long to)
{
	const struct bts_step *step = &tracee->trap.step;

	if (step->insn.kind == BTS_INSN_TRUNCATED)
		bts_record_gap(tracee, PTRACE_BTS_GAP_UNREADABLE, step->start);
	else if (step->by_blocks || step->insn.kind == BTS_INSN_XBEGIN)
		bts_record_gap(tracee, PTRACE_BTS_GAP_UNOBSERVED, step->start);
	else if (bts_insn_taken(&step->insn, step->flags, step->cx))
		bts_record_branch(tracee, step->ip, to);
	else if (to - step->start > step->ip - step->start + BTS_INSN_MAX_LENGTH)
		/* It did not fall through: another thread has rewritten it since we looked. */
		bts_record_gap(tracee, PTRACE_BTS_GAP_UNOBSERVED, step->start);
}

static void bts_complete_step(struct bts_tracee *tracee, struct pt_regs *regs)
{
	struct bts_trap *trap = &tracee->trap;
	struct bts_step *step = &trap->step;

	/* It ran without a fault, so another thread brought the page in. */
	if (step->insn.kind == BTS_INSN_TRUNCATED)
		bts_decode_step(step);
	/* Unless the trap came straight after a load of SS after all. */
	if (regs->ip <= step->start || regs->ip > step->ip) {
		if (!trap->in_rseq)
			bts_record_step(tracee, regs->ip);
		bts_hide_tf(trap, regs);
	}

	bts_follow_rseq(tracee, regs->ip);
	if (trap->rseq_absent && trap->rseq_absent != trap->rseq_requested)
		bts_user_fault_in(trap->rseq_absent);
	trap->rseq_requested = trap->rseq_absent;
}

static int bts_debug_trap(struct bts_tracee *tracee, struct pt_regs *regs, unsigned long *dr6)
{
	struct bts_trap *trap = &tracee->trap;
	bool ours = trap->owns_tf;

	if (!trap->stepping || !(*dr6 & DR_STEP))
		return NOTIFY_DONE;
	bts_complete_step(tracee, regs);
	bts_cancel_step(trap, regs);
	bts_stop_if_due(tracee);
	if (!ours)
		return NOTIFY_DONE;

	/*
	 * A watchpoint that has fired as well is in virtual_dr6 by now, and the
	 * kernel goes on to report that alone. What is left in @dr6 is a breakpoint
	 * on the next instruction, which will raise an exception of its own.
	 */
	*dr6 &= ~(DR_STEP | DR_TRAP_BITS);
	current->thread.virtual_dr6 &= ~DR_STEP;
	return *dr6 || current->thread.virtual_dr6 ? NOTIFY_DONE : NOTIFY_STOP;
}

/*
 * A uprobe emulates the instruction under it, or steps a copy with a trap flag
 * of its own. That is a gap under every source.
 */
static void bts_breakpoint_trap(struct bts_tracee *tracee, struct pt_regs *regs)
{
	bts_tracee_suspend(tracee);
	if (bts_mm_has_uprobes(current->mm))
		tracee->uprobe_ip = regs->ip - 1;
}

/* Both exceptions arrive here with interrupts off, so the thread has not left its CPU. */
static int bts_exception(struct notifier_block *block, unsigned long type, void *data)
{
	struct bts_tracee *tracee = bts_current();
	struct die_args *args = data;
	int result = NOTIFY_DONE;

	if (!tracee || (type != DIE_DEBUG && type != DIE_INT3) || !user_mode(args->regs) ||
	    !bts_active_source(tracee))
		return NOTIFY_DONE;
	raw_spin_lock(&tracee->lock);
	if (type == DIE_DEBUG)
		result = bts_debug_trap(tracee, args->regs, (unsigned long *)args->err);
	else
		bts_breakpoint_trap(tracee, args->regs);
	raw_spin_unlock(&tracee->lock);
	return result;
}

/* After hardware breakpoints, which registered earlier with this priority, and before uprobes. */
static struct notifier_block bts_exception_notifier = {
	.notifier_call = bts_exception,
	.priority = INT_MAX,
};

static int bts_trap_init(void)
{
	return register_die_notifier(&bts_exception_notifier);
}

static void bts_trap_exit(void)
{
	unregister_die_notifier(&bts_exception_notifier);
}

static int bts_trap_probe(void)
{
	return 0;
}

static int bts_trap_start(struct bts_tracee *tracee)
{
	tracee->trap = (struct bts_trap){};
	return 0;
}

const struct bts_source bts_trap_source = {
	.flag = PTRACE_BTS_O_TRAP,
	.headroom = 1, /* a branch into a restartable sequence also leaves a gap */
	.init = bts_trap_init,
	.exit = bts_trap_exit,
	.probe = bts_trap_probe,
	.start = bts_trap_start,
	.resume = bts_trap_resume,
	.suspend = bts_trap_suspend,
};
