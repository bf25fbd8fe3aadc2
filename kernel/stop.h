/* SPDX-License-Identifier: GPL-2.0 */
/* The stop that PTRACE_BTS_O_SIGNAL asks for. */
#ifndef BTS_STOP_H
#define BTS_STOP_H

#include <linux/types.h>

struct bts_source;
struct bts_tracee;
struct pt_regs;
struct task_struct;

/* Whether a ring of @capacity leaves room to stop in time. @source is NULL without TRACE. */
bool bts_stop_fits(u32 capacity, u32 flags, const struct bts_source *source);

/* After a request has changed the ring or the configuration. Needs the lock. */
void bts_stop_reset(struct bts_tracee *tracee);

/* The thread is current and has come from user mode by an interrupt or a trap. Needs the lock. */
void bts_stop_if_due(struct bts_tracee *tracee);

/* The thread is current and about to return to user mode. Needs the lock. */
void bts_stop_resume(struct bts_tracee *tracee);

/* The hook on dequeue_signal(). */
void bts_stop_at_dequeue(struct pt_regs *regs);

/* Whether @task, which is stopped, is in our stop with @signal. */
bool bts_stop_reported(const struct task_struct *task, unsigned long signal);

/*
 * Keeps the signal from a thread whose tracee has just ended. Its signal handlers must stay in
 * place: the caller holds the tasklist lock, or is serving a request for the thread.
 */
void bts_stop_withdraw(struct task_struct *task);

void bts_stop_init(void);
void bts_stop_exit(void);

#endif /* BTS_STOP_H */
