// SPDX-License-Identifier: GPL-2.0
/* The hardware source: Intel's Branch Trace Store. No processor is supported yet. */
#include <linux/errno.h>

#include "source.h"
#include "uapi/ptrace_bts.h"

static int bts_hardware_probe(void)
{
	return -EOPNOTSUPP;
}

const struct bts_source bts_hardware_source = {
	.flag = PTRACE_BTS_O_HARDWARE,
	.probe = bts_hardware_probe,
};
