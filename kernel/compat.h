/* SPDX-License-Identifier: GPL-2.0 */
/* Differences between the supported kernels. */
#ifndef BTS_COMPAT_H
#define BTS_COMPAT_H

#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sysctl.h>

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

#endif /* BTS_COMPAT_H */
