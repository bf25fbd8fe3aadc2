// SPDX-License-Identifier: GPL-2.0
/* The descriptor that PTRACE_BTS_OPEN returns: mmap, poll and read. */
#include <linux/anon_inodes.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/personality.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "ring.h"

struct bts_descriptor {
	struct bts_ring *ring; /* a reference; mappings keep it through the file */
	u64 watermark;
	struct mutex read_lock;		   /* gives each notice to one reader */
	struct ptrace_bts_notice reported; /* by the last read() */
};

/* Fills in @now and tells whether it is worth reporting. If not, a wake-up will come when it is. */
static bool bts_descriptor_has_news(struct bts_descriptor *descriptor,
				    struct ptrace_bts_notice *now)
{
	u64 due = READ_ONCE(descriptor->reported.written) + descriptor->watermark;
	struct bts_ring *ring = descriptor->ring;

	if (descriptor->watermark && READ_ONCE(ring->state->written) < due)
		bts_ring_wake_at(ring, due);
	now->status = smp_load_acquire(&ring->state->status); /* see bts_ring_freeze() */
	now->written = READ_ONCE(ring->state->written);
	if (now->status != PTRACE_BTS_LIVE)
		return READ_ONCE(descriptor->reported.status) == PTRACE_BTS_LIVE;
	return descriptor->watermark && now->written >= due;
}

static __poll_t bts_descriptor_poll(struct file *file, poll_table *table)
{
	struct bts_descriptor *descriptor = file->private_data;
	struct ptrace_bts_notice now;

	poll_wait(file, &descriptor->ring->pollers, table);
	if (!bts_descriptor_has_news(descriptor, &now))
		return 0;
	return now.status == PTRACE_BTS_LIVE ? EPOLLIN : EPOLLIN | EPOLLHUP;
}

static ssize_t bts_descriptor_read(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	struct bts_descriptor *descriptor = file->private_data;
	struct ptrace_bts_notice now;
	ssize_t result = sizeof(now);

	if (size < sizeof(now))
		return -EINVAL;
	if (mutex_lock_interruptible(&descriptor->read_lock))
		return -ERESTARTSYS;
	if (!bts_descriptor_has_news(descriptor, &now)) {
		result = now.status == PTRACE_BTS_LIVE ? -EAGAIN : 0;
	} else if (copy_to_user(to, &now, sizeof(now))) {
		result = -EFAULT;
	} else {
		WRITE_ONCE(descriptor->reported.written, now.written);
		WRITE_ONCE(descriptor->reported.status, now.status);
		/* An edge-triggered poller will not ask again by itself. */
		if (bts_descriptor_has_news(descriptor, &now))
			wake_up_all(&descriptor->ring->pollers);
	}
	mutex_unlock(&descriptor->read_lock);
	return result;
}

static int bts_descriptor_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct bts_descriptor *descriptor = file->private_data;
	struct bts_ring *ring = descriptor->ring;
	unsigned long page;
	int err = 0;

	/* READ_IMPLIES_EXEC asks for VM_EXEC on behalf of every reader. */
	if ((vma->vm_flags & VM_WRITE) ||
	    ((vma->vm_flags & VM_EXEC) && !(current->personality & READ_IMPLIES_EXEC)))
		return -EACCES;
	if (vma->vm_pgoff > ring->pages || vma_pages(vma) > ring->pages - vma->vm_pgoff)
		return -EINVAL;
	/* Without VM_MAYWRITE neither mprotect() nor /proc/PID/mem can make it writable. */
	bts_vm_flags_change(vma, VM_DONTEXPAND | VM_DONTDUMP, VM_MAYWRITE | VM_EXEC | VM_MAYEXEC);
	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);
	for (page = 0; !err && page < vma_pages(vma); page++)
		err = vm_insert_page(vma, vma->vm_start + page * PAGE_SIZE,
				     ring->page_list[vma->vm_pgoff + page]);
	return err;
}

static void bts_descriptor_free(struct bts_descriptor *descriptor)
{
	bts_ring_put(descriptor->ring);
	kfree(descriptor);
}

static int bts_descriptor_release(struct inode *inode, struct file *file)
{
	bts_descriptor_free(file->private_data);
	return 0;
}

static const struct file_operations bts_descriptor_operations = {
	.owner = THIS_MODULE,
	.poll = bts_descriptor_poll,
	.read = bts_descriptor_read,
	.mmap = bts_descriptor_mmap,
	.release = bts_descriptor_release,
};

int bts_descriptor_open(struct bts_ring *ring, u64 watermark)
{
	struct bts_descriptor *descriptor = kzalloc(sizeof(*descriptor), GFP_KERNEL_ACCOUNT);
	int fd;

	if (!descriptor)
		return -ENOMEM;
	kref_get(&ring->refs);
	descriptor->ring = ring;
	descriptor->watermark = watermark;
	descriptor->reported.written = ring->state->written;
	mutex_init(&descriptor->read_lock);
	fd = anon_inode_getfd("[ptrace_bts]", &bts_descriptor_operations, descriptor,
			      O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		bts_descriptor_free(descriptor);
	return fd;
}
