// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's Branch Trace Store for QEMU's x86 emulator, with just enough of a performance
 * monitoring unit for Linux to offer it. hooks.patch calls into this file.
 *
 * The counters are plain registers: they never count. A transfer between privilege levels is
 * stored if either end is at a traced level. That is the most that processors are known to
 * store, so a driver that filters this model's output filters theirs.
 */
#include "qemu/osdep.h"

#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "hw/i386/apic.h"
#include "hw/i386/apic_internal.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "tcg/helper-tcg.h"

#define MSR_DEBUGCTL 0x1d9
#define MSR_DS_AREA 0x600

#define DEBUGCTL_TR (1 << 6)
#define DEBUGCTL_BTS (1 << 7)
#define DEBUGCTL_BTINT (1 << 8)
#define DEBUGCTL_BTS_OFF_OS (1 << 9)
#define DEBUGCTL_BTS_OFF_USR (1 << 10)

#define MISC_ENABLE_BTS_UNAVAILABLE (1 << 11)
#define MISC_ENABLE_PEBS_UNAVAILABLE (1 << 12)

enum { PMU_VERSION = 2, COUNTERS = 4, COUNTER_BITS = 48, ARCHITECTURAL_EVENTS = 7 };
/* These always read as zero. Linux 6.12 warns at boot if there are none. */
enum { FIXED_COUNTERS = 3 };

/* Byte offsets in the debug store's management area, and in one record. */
enum { DS_BASE = 0, DS_INDEX = 8, DS_MAXIMUM = 16, DS_THRESHOLD = 24 };
enum { RECORD_FROM = 0, RECORD_TO = 8, RECORD_FLAGS = 16, RECORD_SIZE = 24 };

void bts_adjust_cpuid(uint32_t leaf, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
	if (leaf == 1) {
		*ecx |= CPUID_EXT_DTES64 | CPUID_EXT_DSCPL;
		*edx |= CPUID_DTS;
	} else if (leaf == 0xa) {
		*eax = PMU_VERSION | COUNTERS << 8 | COUNTER_BITS << 16 |
		       ARCHITECTURAL_EVENTS << 24;
		*ebx = *ecx = 0;
		*edx = FIXED_COUNTERS | COUNTER_BITS << 5;
	}
}

/* Where a register that the model adds is kept; NULL for any other. */
static uint64_t *model_register(CPUX86State *env, uint32_t msr)
{
	if (msr == MSR_DEBUGCTL)
		return &env->debugctl;
	if (msr == MSR_DS_AREA)
		return &env->ds_area;
	if (msr - MSR_P6_PERFCTR0 < COUNTERS)
		return &env->msr_gp_counters[msr - MSR_P6_PERFCTR0];
	if (msr - MSR_P6_EVNTSEL0 < COUNTERS)
		return &env->msr_gp_evtsel[msr - MSR_P6_EVNTSEL0];
	return NULL;
}

uint64_t bts_adjust_rdmsr(CPUX86State *env, uint32_t msr, uint64_t value)
{
	const uint64_t *kept = model_register(env, msr);

	if (msr == MSR_IA32_MISC_ENABLE)
		return (value & ~MISC_ENABLE_BTS_UNAVAILABLE) | MISC_ENABLE_PEBS_UNAVAILABLE;
	return kept ? *kept : value;
}

/* The traced levels are kept in hflags, so that untraced code is translated as usual. */
void bts_observe_wrmsr(CPUX86State *env, uint32_t msr, uint64_t value)
{
	uint64_t *kept = model_register(env, msr);

	if (!kept)
		return;
	*kept = value;

	env->hflags &= ~HF_BTS_MASK;
	if (!(env->debugctl & DEBUGCTL_TR) || !(env->debugctl & DEBUGCTL_BTS))
		return;
	if (!(env->debugctl & DEBUGCTL_BTS_OFF_OS))
		env->hflags |= HF_BTS_AT(0);
	if (!(env->debugctl & DEBUGCTL_BTS_OFF_USR))
		env->hflags |= HF_BTS_AT(3);
}

void helper_rdpmc(CPUX86State *env)
{
	uint32_t counter = env->regs[R_ECX];
	uint64_t value = counter < COUNTERS ? env->msr_gp_counters[counter] : 0;

	if ((env->hflags & HF_CPL_MASK) && !(env->cr[4] & CR4_PCE_MASK))
		raise_exception_ra(env, EXCP0D_GPF, GETPC());
	env->regs[R_EAX] = (uint32_t)value;
	env->regs[R_EDX] = extract64(value, 32, COUNTER_BITS - 32);
}

/*
 * One word of the debug store, reached through the current page tables with supervisor rights.
 * A store that isn't mapped is a driver's bug with undefined results, so it ends the run.
 */
static void *store_word(CPUX86State *env, target_ulong address)
{
	void *host = NULL;

	probe_access_flags(env, address, MMU_DATA_STORE, cpu_mmu_index_kernel(env), true, &host, 0);
	if (!host || address % sizeof(uint64_t)) {
		error_report("the debug store at " TARGET_FMT_lx " is not aligned, writable memory",
			     address);
		exit(EXIT_FAILURE);
	}
	return host;
}

static uint64_t management_field(CPUX86State *env, int offset)
{
	return ldq_le_p(store_word(env, env->ds_area + offset));
}

/* Delivery masks the local vector table's entry, until the handler unmasks it. */
static void raise_monitoring_interrupt(CPUX86State *env)
{
	APICCommonState *apic = APIC_COMMON(env_archcpu(env)->apic_state);
	bool was_locked = qemu_mutex_iothread_locked();
	uint32_t entry;

	if (!was_locked)
		qemu_mutex_lock_iothread();
	entry = apic->lvt[APIC_LVT_PERFORM];
	if (!(entry & APIC_LVT_MASKED)) {
		apic->lvt[APIC_LVT_PERFORM] |= APIC_LVT_MASKED;
		apic_deliver_irq(apic->id, 0, extract32(entry, 8, 3), extract32(entry, 0, 8),
				 APIC_TRIGGER_EDGE);
	}
	if (!was_locked)
		qemu_mutex_unlock_iothread();
}

/* With BTINT a full buffer drops records; without it the buffer is circular. */
static void store_record(CPUX86State *env, uint64_t from, uint64_t to)
{
	uint64_t index = management_field(env, DS_INDEX);
	uint64_t maximum = management_field(env, DS_MAXIMUM);

	if (index + RECORD_SIZE > maximum && !(env->debugctl & DEBUGCTL_BTINT))
		index = management_field(env, DS_BASE);
	if (index + RECORD_SIZE <= maximum) {
		stq_le_p(store_word(env, index + RECORD_FROM), from);
		stq_le_p(store_word(env, index + RECORD_TO), to);
		stq_le_p(store_word(env, index + RECORD_FLAGS), 0);
		index += RECORD_SIZE;
		stq_le_p(store_word(env, env->ds_area + DS_INDEX), index);
	}
	if (index >= management_field(env, DS_THRESHOLD))
		raise_monitoring_interrupt(env);
}

/* Control has gone from env->bts_from, at privilege level @from_level, to @eip. */
void helper_bts_transfer(CPUX86State *env, target_ulong eip, uint32_t from_level)
{
	uint32_t to_level = env->hflags & HF_CPL_MASK;
	target_ulong base = env->hflags & HF_CS64_MASK ? 0 : env->segs[R_CS].base;

	if (env->hflags & (HF_BTS_AT(from_level) | HF_BTS_AT(to_level)))
		store_record(env, env->bts_from, base + eip);
}
