/* SPDX-License-Identifier: GPL-2.0 */
/* The ptrace requests. The kernel has checked that the caller traces @child, and stopped it. */
#ifndef BTS_REQUESTS_H
#define BTS_REQUESTS_H

#include <linux/types.h>

struct task_struct;

extern unsigned long bts_max_size; /* kernel.bts_max_size */

long bts_request(struct task_struct *child, long request, void __user *addr, unsigned long data);
long bts_request_config(struct task_struct *child, const void __user *addr, unsigned long size);

#endif /* BTS_REQUESTS_H */
