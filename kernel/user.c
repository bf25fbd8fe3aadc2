// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/rseq.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/desc.h>
#include <asm/mmu_context.h>

#include "compat.h"
#include "user.h"

/* Protection keys restrict data accesses only: code may run that its thread cannot read. */
static long bts_read_despite_keys(void *to, const void __user *from, size_t size)
{
	long err = copy_from_user_nofault(to, from, size);
	u32 keys;

	if (!err || !cpu_feature_enabled(X86_FEATURE_OSPKE))
		return err;
	keys = rdpkru();
	wrpkru(0);
	barrier();
	err = copy_from_user_nofault(to, from, size);
	barrier();
	wrpkru(keys);
	return err;
}

/* The descriptor that modify_ldt() or set_thread_area() made, or NULL for a flat segment. */
static const struct desc_struct *bts_custom_descriptor(u16 selector)
{
	unsigned int index = selector >> 3;

	if ((selector & SEGMENT_TI_MASK) == SEGMENT_LDT) {
#ifdef CONFIG_MODIFY_LDT_SYSCALL
		/* An old table is freed only after an interrupt to each CPU that uses it. */
		const struct ldt_struct *ldt = READ_ONCE(current->mm->context.ldt);

		if (ldt && index < ldt->nr_entries)
			return &ldt->entries[array_index_nospec(index, ldt->nr_entries)];
#endif
		return NULL;
	}
	index -= GDT_ENTRY_TLS_MIN;
	if (index < GDT_ENTRY_TLS_ENTRIES)
		return &current->thread.tls_array[array_index_nospec(index, GDT_ENTRY_TLS_ENTRIES)];
	return NULL;
}

static struct bts_segment bts_user_segment(struct pt_regs *regs, u16 selector)
{
	const struct desc_struct *descriptor;

	if (user_64bit_mode(regs))
		return (struct bts_segment){ .bits = 64 };
	descriptor = bts_custom_descriptor(selector);
	if (!descriptor)
		return (struct bts_segment){ .bits = 32 };
	return (struct bts_segment){ .base = get_desc_base(descriptor),
				     .bits = descriptor->d ? 32 : 16 };
}

struct bts_segment bts_user_code_segment(struct pt_regs *regs)
{
	return bts_user_segment(regs, regs->cs);
}

static u8 __user *bts_linear(struct bts_segment segment, unsigned long offset)
{
	return (u8 __user *)(segment.bits == 64 ? offset : (u32)(segment.base + offset));
}

struct bts_insn bts_user_insn(struct bts_segment code, unsigned long ip)
{
	const u8 __user *from = bts_linear(code, ip);
	size_t in_page = PAGE_SIZE - offset_in_page(from);
	struct bts_insn insn = { .kind = BTS_INSN_TRUNCATED };
	u8 bytes[BTS_INSN_MAX_LENGTH + 1]; /* whole words are copied fastest */
	size_t size = min(in_page, sizeof(bytes));

	if (bts_read_despite_keys(bytes, from, size))
		return insn;
	insn = bts_insn_classify(bytes, size, code.bits);
	/* The next page is touched only if the instruction reaches into it. */
	if (insn.kind == BTS_INSN_TRUNCATED &&
	    !bts_read_despite_keys(bytes + size, from + size, sizeof(bytes) - size))
		insn = bts_insn_classify(bytes, sizeof(bytes), code.bits);
	return insn;
}

bool bts_user_clear_pushed_tf(struct pt_regs *regs)
{
	struct bts_segment stack = bts_user_segment(regs, regs->ss);
	u8 __user *second = bts_linear(stack, stack.bits == 16 ? (u16)regs->sp : regs->sp) + 1;
	u8 byte;

	if (copy_from_user_nofault(&byte, second, 1))
		return false;
	byte &= ~(X86_EFLAGS_TF >> 8);
	return !copy_to_user_nofault(second, &byte, 1);
}

bool bts_user_in_rseq(unsigned long ip, unsigned long *absent)
{
	struct rseq __user *rseq = bts_current_rseq();
	struct rseq_cs section;
	u64 address;

	*absent = 0;
	if (!rseq)
		return false;
	if (copy_from_user_nofault(&address, &rseq->rseq_cs, sizeof(address))) {
		*absent = (unsigned long)rseq;
		return false;
	}
	if (!address)
		return false;
	if (copy_from_user_nofault(&section, u64_to_user_ptr(address), sizeof(section))) {
		*absent = address;
		return false;
	}
	return ip - section.start_ip < section.post_commit_offset;
}

struct bts_fault_in {
	struct callback_head work;
	const char __user *address;
};

static void bts_fault_in(struct callback_head *work)
{
	struct bts_fault_in *request = container_of(work, struct bts_fault_in, work);

	/* A bad address is for rseq itself to punish. */
	if (current->mm)
		fault_in_readable(request->address, sizeof(struct rseq_cs));
	kfree(request);
	module_put(THIS_MODULE);
}

void bts_user_fault_in(unsigned long address)
{
	/* GFP_ATOMIC may wake kswapd, but the tracee's lock nests inside the scheduler's. */
	struct bts_fault_in *request = kmalloc(sizeof(*request), __GFP_HIGH | __GFP_NOWARN);

	if (!request)
		return;
	__module_get(THIS_MODULE);
	request->address = (const char __user *)address;
	request->work.func = bts_fault_in;
	/* task_work_add() is not exported. TIF_NOTIFY_RESUME would abort the sequence. */
	request->work.next = READ_ONCE(current->task_works);
	while (!try_cmpxchg(&current->task_works, &request->work.next, &request->work))
		;
	set_thread_flag(TIF_NOTIFY_SIGNAL);
}
