/* SPDX-License-Identifier: GPL-2.0 */
/* Differences between the supported kernels. */
#ifndef BTS_COMPAT_H
#define BTS_COMPAT_H

#include <linux/mm.h>
#include <linux/sched/coredump.h>
#include <linux/sched/signal.h>
#include <linux/sysctl.h>

/* packaging/dkms.conf.in repeats these conditions, so that DKMS skips such a kernel. */
#if !defined(CONFIG_DYNAMIC_FTRACE_WITH_REGS) || !defined(CONFIG_PREEMPT_NOTIFIERS) ||             \
	!defined(CONFIG_USER_RETURN_NOTIFIER)
#error "ptrace_bts needs DYNAMIC_FTRACE_WITH_REGS, and the two notifiers that come with KVM"
#endif
/* There, the siglock and the allocator may sleep, and the module uses both with interrupts off. */
#ifdef CONFIG_PREEMPT_RT
#error "ptrace_bts does not support PREEMPT_RT; the translate and step sources need no module"
#endif

/* register_sysctl() became a macro that counts the entries, and refuses an empty last one. */
#ifdef register_sysctl
#define BTS_SYSCTL_TERMINATORS 0
#else
#define BTS_SYSCTL_TERMINATORS 1
#endif

/* dequeue_signal() lost its first parameter, the task. */
#define BTS_DEQUEUE_SIGNAL_TAKES_TASK                                                              \
	__builtin_types_compatible_p(                                                              \
		typeof(dequeue_signal),                                                            \
		int(struct task_struct *, sigset_t *, kernel_siginfo_t *, enum pid_type *))

/* The flags became read-only, behind accessors, in the series that added this macro. */
static inline void bts_vm_flags_change(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
#ifdef VM_LOCKED_MASK
	vm_flags_mod(vma, set, clear);
#else
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
#endif
}

/* The flags became a bitmap, behind accessors, in the series that added this macro. */
static inline bool bts_mm_has_uprobes(const struct mm_struct *mm)
{
#ifdef NUM_MM_FLAG_BITS
	return mm_flags_test(MMF_HAS_UPROBES, mm);
#else
	return test_bit(MMF_HAS_UPROBES, &mm->flags);
#endif
}

/* What the thread has registered, or NULL. It moved into a struct that came with this header. */
static inline struct rseq __user *bts_current_rseq(void)
{
#ifdef _LINUX_RSEQ_TYPES_H
	return current->rseq.usrptr;
#else
	return current->rseq;
#endif
}

#endif /* BTS_COMPAT_H */
