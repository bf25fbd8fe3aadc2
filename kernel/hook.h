/* SPDX-License-Identifier: GPL-2.0 */
/* Callbacks at the entry of kernel functions, through ftrace. */
#ifndef BTS_HOOK_H
#define BTS_HOOK_H

#include <linux/ftrace.h>

/*
 * @function:	the name of the kernel function.
 * @callback:	gets the registers at its entry, in the function's own context.
 * @redirects:	whether @callback may set regs->ip, to run another function instead.
 */
struct bts_hook {
	const char *function;
	void (*callback)(struct pt_regs *regs);
	bool redirects;
	struct ftrace_ops ops;
};

/* Both may sleep. After removal no callback is running. */
int bts_hook_install(struct bts_hook *hook);
void bts_hook_remove(struct bts_hook *hook);

#endif /* BTS_HOOK_H */
