/* SPDX-License-Identifier: GPL-2.0 */
/* What the hardware source keeps for each thread. */
#ifndef BTS_HARDWARE_H
#define BTS_HARDWARE_H

#include <linux/types.h>

struct perf_event;

struct bts_hardware {
	struct perf_event *claim; /* see slot.h; changes only in a request */
	bool slot_lost;		  /* and the gap for that is written */
};

#endif /* BTS_HARDWARE_H */
