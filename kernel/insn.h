/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what an x86 instruction does to the flow of control. Pure; user space compiles it too. */
#ifndef BTS_INSN_H
#define BTS_INSN_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define BTS_INSN_MAX_LENGTH 15

enum bts_insn_kind {
	BTS_INSN_TRUNCATED, /* more bytes are needed to tell */
	BTS_INSN_PLAIN,	    /* falls through, repeats or faults */
	BTS_INSN_BRANCH,    /* jump, call or return, near or far */
	BTS_INSN_IRET,	    /* a branch that also loads the flags */
	BTS_INSN_JCC,
	BTS_INSN_LOOPNE,
	BTS_INSN_LOOPE,
	BTS_INSN_LOOP,
	BTS_INSN_JCXZ,
	BTS_INSN_SYSCALL, /* syscall, sysenter, int 0x80 */
	BTS_INSN_PUSHF,
	BTS_INSN_POPF,
	BTS_INSN_LOAD_SS, /* holds back debug traps until after the next instruction */
	BTS_INSN_XBEGIN,  /* a debug trap aborts the transaction */
};

struct bts_insn {
	enum bts_insn_kind kind;
	uint8_t condition;    /* JCC: the low four bits of the opcode */
	uint8_t address_bits; /* the width of the count register of LOOP* and JCXZ */
	uint8_t length;	      /* LOAD_SS only */
};

/*
 * Classifies the instruction at the start of @size bytes, in a code segment of
 * @mode_bits (16, 32 or 64). It reads no more than it needs. An invalid
 * instruction may get any kind: it faults, so it never completes.
 */
struct bts_insn bts_insn_classify(const uint8_t *bytes, size_t size, unsigned int mode_bits);

/* Whether @insn branches when it starts with these flags and this count register. */
bool bts_insn_taken(const struct bts_insn *insn, uint64_t flags, uint64_t cx);

#endif /* BTS_INSN_H */
