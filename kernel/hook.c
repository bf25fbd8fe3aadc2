// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/printk.h>
#include <linux/string.h>

#include "hook.h"

static void notrace bts_hook_entry(unsigned long ip, unsigned long parent_ip,
				   struct ftrace_ops *ops, struct ftrace_regs *regs)
{
	container_of(ops, struct bts_hook, ops)->callback(ftrace_get_regs(regs));
}

int bts_hook_install(struct bts_hook *hook)
{
	char name[64]; /* ftrace parses it in place */
	int err;

	/* PERMANENT: kernel.ftrace_enabled=0 must not strand a thread with the trap flag set. */
	hook->ops = (struct ftrace_ops){
		.func = bts_hook_entry,
		.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_PERMANENT |
			 (hook->redirects ? FTRACE_OPS_FL_IPMODIFY : 0),
	};
	strscpy(name, hook->function, sizeof(name));
	err = ftrace_set_filter(&hook->ops, name, strlen(name), 1);
	if (!err)
		err = register_ftrace_function(&hook->ops);
	if (err) {
		pr_err("cannot hook %s: error %d\n", hook->function, err);
		ftrace_free_filter(&hook->ops);
	}
	return err;
}

void bts_hook_remove(struct bts_hook *hook)
{
	unregister_ftrace_function(&hook->ops);
	ftrace_free_filter(&hook->ops);
}
