/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Branch tracing through ptrace(2): all that the module shares with user space.
 * Every layout is the same for 32-bit and 64-bit programs. See ptrace_bts(2).
 */
#ifndef _UAPI_PTRACE_BTS_H
#define _UAPI_PTRACE_BTS_H

#include <linux/types.h>

/* Requests, with the meaning of ptrace()'s addr and data. Never renumber. */
#define PTRACE_BTS_CONFIG 40 /* struct ptrace_bts_config (in), its size */
#define PTRACE_BTS_STATUS 41 /* struct ptrace_bts_config (out), its size */
#define PTRACE_BTS_SIZE 42   /* unused, unused */
#define PTRACE_BTS_GET 43    /* struct ptrace_bts_record (out), index; 0 is the newest */
#define PTRACE_BTS_CLEAR 44  /* unused, unused */
#define PTRACE_BTS_DRAIN 45  /* array of records (out), its size in bytes */
#define PTRACE_BTS_READ 46   /* struct ptrace_bts_read (in and out), its size */
#define PTRACE_BTS_OPEN 47   /* 0, watermark in records (0 for none) */

#define PTRACE_BTS_O_TRACE 0x01	 /* record branches */
#define PTRACE_BTS_O_SCHED 0x02	 /* record arrivals on a CPU and departures */
#define PTRACE_BTS_O_SIGNAL 0x04 /* stop the thread before a record is overwritten */
#define PTRACE_BTS_O_ALLOC 0x08	 /* allocate or resize the ring; size 0 frees it */
/* At most one source. CONFIG chooses if none is named; STATUS names the one in use. */
#define PTRACE_BTS_O_TRAP 0x10
#define PTRACE_BTS_O_HARDWARE 0x20

/* The si_code of a stop caused by PTRACE_BTS_O_SIGNAL. */
#define PTRACE_BTS_SI_CODE 0x4254

struct ptrace_bts_config {
	__u32 size; /* of the ring in bytes, rounded down to whole records */
	__u32 flags;
	__u32 signal;	/* for PTRACE_BTS_O_SIGNAL */
	__u32 bts_size; /* out: the size of one record */
};

/* Qualifiers. Readers skip those that they don't know. */
#define PTRACE_BTS_BRANCH 1
#define PTRACE_BTS_TASK_ARRIVES 2
#define PTRACE_BTS_TASK_DEPARTS 3
#define PTRACE_BTS_GAP 4 /* branches may be missing here */

/* Reasons for a gap. */
#define PTRACE_BTS_GAP_RSEQ 1	    /* a restartable sequence ran unrecorded */
#define PTRACE_BTS_GAP_UNREADABLE 2 /* an instruction ran that could not be read */
#define PTRACE_BTS_GAP_UNOBSERVED 3 /* a uprobe, block step or the like moved the thread */
#define PTRACE_BTS_GAP_SLOT_LOST 4  /* another user took the processor's trace store */
#define PTRACE_BTS_GAP_OVERFLOW 5   /* the processor's buffer filled up */
#define PTRACE_BTS_GAP_AMBIGUOUS 6  /* a jump to a kernel address, or an interrupt */

struct ptrace_bts_branch {
	__u64 from;
	__u64 to;
};

struct ptrace_bts_sched {
	__u64 clock; /* CLOCK_MONOTONIC, in nanoseconds */
	__s32 pid;   /* the thread, as the tracer's namespace numbers it */
	__u32 zero;
};

struct ptrace_bts_gap {
	__u64 reason;
	__u64 address; /* where the thread was when the gap began, or 0 */
};

struct ptrace_bts_record {
	__u64 qualifier;
	union {
		struct ptrace_bts_branch branch;
		struct ptrace_bts_sched sched;
		struct ptrace_bts_gap gap;
	};
};

/*
 * A record's sequence number is its position since tracing began. The ring
 * holds the numbers from oldest to written - 1.
 *
 * READ copies the records end - 1, end - 2 and so on, until it has count of
 * them or has passed the oldest, and returns how many it copied.
 */
struct ptrace_bts_read {
	__u64 records; /* in: the address of an array of count records */
	__u64 count;   /* in */
	__u64 end;     /* in; out: lowered to written if it was greater */
	__u64 oldest;  /* out */
	__u64 written; /* out */
	__u64 lost;    /* out: records that left the ring neither drained nor cleared */
};

/* Values of status. In all but the first the ring is frozen: it never changes again. */
#define PTRACE_BTS_LIVE 0
#define PTRACE_BTS_EXITED 1
#define PTRACE_BTS_DETACHED 2 /* also when the tracer died, or freed the ring */
#define PTRACE_BTS_RESIZED 3  /* tracing goes on in another ring: OPEN that one */

/* Indices into counters. More may follow: check counter_count. */
#define PTRACE_BTS_COUNTER_CPU_TIME 0 /* nanoseconds, up to the last departure */
#define PTRACE_BTS_COUNTER_SWITCHES 1 /* departures from a CPU */
#define PTRACE_BTS_COUNTER_BRANCHES 2 /* branch records written */

/*
 * The first page of the descriptor that OPEN returns. Record n lies at
 * ring_offset + (n % capacity) * record_size in the same descriptor.
 *
 * For a consistent view read version, then the values, then version again,
 * and repeat if it was odd or has changed. Records are written outside that
 * protocol: copy some below written, then read oldest again. Those below it
 * may have been overwritten during the copy, and the others are good.
 */
struct ptrace_bts_state {
	__u64 capacity; /* in records */
	__u64 record_size;
	__u64 ring_offset;
	__u64 map_size; /* of this page and the ring together */
	__u64 counter_count;
	__u64 status;
	__u64 reserved[2];

	/* The second cache line holds all that changes while the thread runs. */
	__u64 version;
	__u64 written;
	__u64 oldest;
	__u64 lost;
	__u64 arrived; /* when the thread got the CPU that it is on, or 0 */
		       /* counter_count values of type __u64 follow. */
};

#define PTRACE_BTS_COUNTERS_OFFSET sizeof(struct ptrace_bts_state)

/*
 * The descriptor polls readable when watermark records have been written since
 * the last read(2), and when the ring freezes. read(2) gives this and ends the
 * readiness. It never blocks: with no news it fails with EAGAIN, and once it
 * has reported the freeze it returns 0.
 */
struct ptrace_bts_notice {
	__u64 written;
	__u64 status;
};

#endif /* _UAPI_PTRACE_BTS_H */
