// SPDX-License-Identifier: GPL-2.0
/* Opcodes are from the Intel SDM, volume 2, appendix A. */
#include "insn.h"

#define BTS_CF 0x001
#define BTS_PF 0x004
#define BTS_ZF 0x040
#define BTS_SF 0x080
#define BTS_OF 0x800

#define BTS_ADDRESS_SIZE_PREFIX 0x67
#define BTS_SEGMENT_SS 2

#define BTS_REX2_PREFIX 0xd5 /* in 64-bit mode; elsewhere it is aad */
#define BTS_REX2_M0 0x80     /* in the byte after it: stands for the 0x0f escape */
#define BTS_JMPABS 0xa1

/* Reading past the end gives zeros and leaves @at beyond @size. */
struct bts_cursor {
	const uint8_t *bytes;
	size_t size;
	size_t at;
};

static uint8_t bts_next_byte(struct bts_cursor *cursor)
{
	size_t at = cursor->at++;

	return at < cursor->size ? cursor->bytes[at] : 0;
}

static bool bts_is_prefix(uint8_t byte, unsigned int mode_bits)
{
	switch (byte) {
	case 0x26: /* es, cs, ss, ds, fs, gs */
	case 0x2e:
	case 0x36:
	case 0x3e:
	case 0x64:
	case 0x65:
	case 0x66: /* operand size */
	case BTS_ADDRESS_SIZE_PREFIX:
	case 0xf0: /* lock, repne, rep */
	case 0xf2:
	case 0xf3:
		return true;
	default:
		return mode_bits == 64 && (byte & 0xf0) == 0x40; /* REX */
	}
}

static unsigned int bts_modrm_reg(uint8_t modrm)
{
	return (modrm >> 3) & 7;
}

/* Skips the SIB byte and the displacement that follow @modrm. */
static void bts_skip_operand(struct bts_cursor *cursor, uint8_t modrm, unsigned int address_bits)
{
	unsigned int mod = modrm >> 6, base = modrm & 7;
	bool narrow = address_bits == 16;

	if (mod == 3)
		return;
	if (!narrow && base == 4)
		base = bts_next_byte(cursor) & 7;
	if (mod == 1)
		cursor->at += 1;
	else if (mod == 2 || base == (narrow ? 6 : 5))
		cursor->at += narrow ? 2 : 4;
}

static enum bts_insn_kind bts_classify_two_byte(uint8_t opcode, struct bts_insn *insn)
{
	if ((opcode & 0xf0) == 0x80) {
		insn->condition = opcode & 0x0f;
		return BTS_INSN_JCC;
	}
	return opcode == 0x05 || opcode == 0x34 ? BTS_INSN_SYSCALL : BTS_INSN_PLAIN;
}

/* The opcodes whose meaning depends on the byte after them. */
static enum bts_insn_kind bts_classify_group(uint8_t opcode, struct bts_cursor *cursor,
					     struct bts_insn *insn)
{
	uint8_t next = bts_next_byte(cursor);
	unsigned int reg = bts_modrm_reg(next);

	switch (opcode) {
	case 0x0f:
		return bts_classify_two_byte(next, insn);
	case 0x8e: /* mov to a segment register */
		if (reg != BTS_SEGMENT_SS)
			return BTS_INSN_PLAIN;
		bts_skip_operand(cursor, next, insn->address_bits);
		return BTS_INSN_LOAD_SS;
	case 0xc7:
		return next == 0xf8 ? BTS_INSN_XBEGIN : BTS_INSN_PLAIN;
	case 0xcd: /* int */
		return next == 0x80 ? BTS_INSN_SYSCALL : BTS_INSN_PLAIN;
	default: /* 0xff: call, far call, jmp and far jmp are /2 to /5 */
		return reg >= 2 && reg <= 5 ? BTS_INSN_BRANCH : BTS_INSN_PLAIN;
	}
}

static enum bts_insn_kind bts_classify_opcode(uint8_t opcode, struct bts_cursor *cursor,
					      struct bts_insn *insn)
{
	switch (opcode) {
	case 0x70 ... 0x7f:
		insn->condition = opcode & 0x0f;
		return BTS_INSN_JCC;
	case 0x9a:	    /* far call */
	case 0xc2 ... 0xc3: /* ret */
	case 0xca ... 0xcb: /* far ret */
	case 0xe8 ... 0xeb: /* call, jmp, far jmp, short jmp */
		return BTS_INSN_BRANCH;
	case 0xcf:
		return BTS_INSN_IRET;
	case 0xe0:
		return BTS_INSN_LOOPNE;
	case 0xe1:
		return BTS_INSN_LOOPE;
	case 0xe2:
		return BTS_INSN_LOOP;
	case 0xe3:
		return BTS_INSN_JCXZ;
	case 0x9c:
		return BTS_INSN_PUSHF;
	case 0x9d:
		return BTS_INSN_POPF;
	case 0x17: /* pop ss */
		return BTS_INSN_LOAD_SS;
	case 0x0f:
	case 0x8e:
	case 0xc7:
	case 0xcd:
	case 0xff:
		return bts_classify_group(opcode, cursor, insn);
	default:
		return BTS_INSN_PLAIN;
	}
}

/* What follows the REX2 prefix of Intel APX: one byte of register bits, and then the opcode. */
static enum bts_insn_kind bts_classify_rex2(struct bts_cursor *cursor, struct bts_insn *insn)
{
	uint8_t payload = bts_next_byte(cursor);
	uint8_t opcode = bts_next_byte(cursor);

	if (payload & BTS_REX2_M0)
		return bts_classify_two_byte(opcode, insn);
	return opcode == BTS_JMPABS ? BTS_INSN_BRANCH : bts_classify_opcode(opcode, cursor, insn);
}

struct bts_insn bts_insn_classify(const uint8_t *bytes, size_t size, unsigned int mode_bits)
{
	struct bts_cursor cursor = { .bytes = bytes, .size = size };
	struct bts_insn insn = { .address_bits = (uint8_t)mode_bits };
	uint8_t opcode;

	if (cursor.size > BTS_INSN_MAX_LENGTH)
		cursor.size = BTS_INSN_MAX_LENGTH;
	while (bts_is_prefix(opcode = bts_next_byte(&cursor), mode_bits))
		if (opcode == BTS_ADDRESS_SIZE_PREFIX)
			insn.address_bits = mode_bits == 32 ? 16 : 32;

	if (mode_bits == 64 && opcode == BTS_REX2_PREFIX)
		insn.kind = bts_classify_rex2(&cursor, &insn);
	else
		insn.kind = bts_classify_opcode(opcode, &cursor, &insn);
	if (cursor.at > BTS_INSN_MAX_LENGTH)
		insn.kind = BTS_INSN_PLAIN; /* too long: it faults */
	else if (cursor.at > cursor.size)
		insn.kind = BTS_INSN_TRUNCATED;
	else if (insn.kind == BTS_INSN_LOAD_SS)
		insn.length = (uint8_t)cursor.at;
	return insn;
}

static bool bts_condition_holds(uint8_t condition, uint64_t flags)
{
	bool less = !(flags & BTS_SF) != !(flags & BTS_OF);
	const bool tests[] = {
		(flags & BTS_OF) != 0,
		(flags & BTS_CF) != 0,
		(flags & BTS_ZF) != 0,
		(flags & (BTS_CF | BTS_ZF)) != 0,
		(flags & BTS_SF) != 0,
		(flags & BTS_PF) != 0,
		less,
		less || (flags & BTS_ZF),
	};

	/* The lowest bit negates the test. */
	return tests[condition >> 1] != (condition & 1);
}

bool bts_insn_taken(const struct bts_insn *insn, uint64_t flags, uint64_t cx)
{
	uint64_t count = insn->address_bits < 64 ? cx & ((1ULL << insn->address_bits) - 1) : cx;

	switch (insn->kind) {
	case BTS_INSN_BRANCH:
	case BTS_INSN_IRET:
		return true;
	case BTS_INSN_JCC:
		return bts_condition_holds(insn->condition, flags);
	case BTS_INSN_LOOPNE:
		return count != 1 && !(flags & BTS_ZF);
	case BTS_INSN_LOOPE:
		return count != 1 && (flags & BTS_ZF);
	case BTS_INSN_LOOP:
		return count != 1;
	case BTS_INSN_JCXZ:
		return count == 0;
	default:
		return false;
	}
}
