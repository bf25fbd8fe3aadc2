// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and the way into the module: a hook on ptrace_request(). */
#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/rcupdate.h>

#include "compat.h"
#include "hook.h"
#include "requests.h"
#include "stop.h"
#include "tracee.h"
#include "watch.h"

static const struct bts_source *const bts_sources[] = { &bts_trap_source, &bts_hardware_source };

static struct ctl_table bts_sysctls[1 + BTS_SYSCTL_TERMINATORS] = { {
	.procname = "bts_max_size",
	.data = &bts_max_size,
	.maxlen = sizeof(bts_max_size),
	.mode = 0644,
	.proc_handler = proc_doulongvec_minmax,
} };
static struct ctl_table_header *bts_sysctl_header;

/* Stands in for ptrace_request(), with a reference to the module that it gives back. */
static int bts_ptrace_request(struct task_struct *child, long request, unsigned long addr,
			      unsigned long data)
{
	int result = bts_request(child, request, (void __user *)addr, data);

	module_put(THIS_MODULE);
	return result;
}

static void bts_at_ptrace_request(struct pt_regs *regs)
{
	switch (regs->si) {
	case PTRACE_BTS_CONFIG ... PTRACE_BTS_OPEN:
		if (try_module_get(THIS_MODULE))
			regs->ip = (unsigned long)bts_ptrace_request;
		break;
	case PTRACE_CONT:
	case PTRACE_DETACH:
	case PTRACE_SINGLEBLOCK:
	case PTRACE_SINGLESTEP:
	case PTRACE_SYSCALL:
	case PTRACE_SYSEMU:
	case PTRACE_SYSEMU_SINGLESTEP:
		/* Tracers pass on the signals that they don't know. Ours must not arrive. */
		if (bts_stop_reported((struct task_struct *)regs->di, regs->cx))
			regs->cx = 0;
		break;
	}
}

static struct bts_hook bts_request_hook = {
	.function = "ptrace_request",
	.callback = bts_at_ptrace_request,
	.redirects = true,
};

static void bts_sources_exit(size_t count)
{
	while (count--)
		if (bts_sources[count]->exit)
			bts_sources[count]->exit();
}

static int __init bts_sources_init(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bts_sources); i++) {
		int err = bts_sources[i]->init ? bts_sources[i]->init() : 0;

		if (err) {
			bts_sources_exit(i);
			return err;
		}
	}
	return 0;
}

static int __init bts_init(void)
{
	int err = bts_tracees_init();

	if (err)
		return err;
	bts_stop_init();
	err = bts_sources_init();
	if (err)
		goto exit_tracees;
	bts_sysctl_header = register_sysctl("kernel", bts_sysctls);
	if (!bts_sysctl_header) {
		err = -ENOMEM;
		goto exit_sources;
	}
	err = bts_hook_install(&bts_request_hook);
	if (err)
		goto remove_sysctl;
	return 0;

remove_sysctl:
	unregister_sysctl_table(bts_sysctl_header);
exit_sources:
	bts_sources_exit(ARRAY_SIZE(bts_sources));
exit_tracees:
	bts_tracees_exit();
	return err;
}

/* No tracee, descriptor or request is left: each holds a reference to the module. */
static void __exit bts_exit(void)
{
	bts_hook_remove(&bts_request_hook);
	unregister_sysctl_table(bts_sysctl_header);
	bts_tracees_exit();
	bts_watch_exit();
	bts_sources_exit(ARRAY_SIZE(bts_sources));
	bts_stop_exit();
	/* Whoever gave back the last reference may not have left our code yet. */
	synchronize_rcu_tasks();
}

module_init(bts_init);
module_exit(bts_exit);

MODULE_DESCRIPTION("Branch tracing through ptrace");
MODULE_LICENSE("GPL");
