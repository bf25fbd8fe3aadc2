// SPDX-License-Identifier: MIT
// A 32-bit tracer of a 32-bit child, with no C library. It exits with the line of a failed check.
// With an argument it only makes a few branches and stops.
#include <asm/unistd.h>
#include <linux/auxvec.h>
#include <linux/errno.h>
#include <linux/mman.h>
#include <linux/ptrace.h>
#include <ptrace_bts.h>

#define CHECK(condition) ((condition) ? 0 : system_call(__NR_exit, __LINE__, 0, 0, 0))

_Static_assert(sizeof(struct ptrace_bts_record) == 24, "as for 64 bits");
_Static_assert(sizeof(struct ptrace_bts_read) == 48, "as for 64 bits");
_Static_assert(PTRACE_BTS_COUNTERS_OFFSET == 104, "as for 64 bits");

enum { stopped_by_sigtrap = 0x57f, sigkill = 9, capacity = 100 };

// run_child() calls getpid through the vDSO, which enters the kernel by sysenter or syscall.
void run_child(long vdso_entry);
extern const char first_jump[], vdso_call[], last_jump[];
__asm__(
    ".text\n"
    ".globl _start\n"
    "_start: push %esp; call run\n"
    "run_child: int3\n"
    "first_jump: jmp 1f\n"
    "1: mov $20, %eax; int $0x80; mov $20, %eax\n"
    "vdso_call: call *4(%esp)\n"
    "last_jump: jmp 1f\n"
    "1: int3\n");

static long system_call(long number, long a, long b, long c, long d) {
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
  return number;
}

static long child;

static long request(long number, const void* address, long data) {
  return system_call(__NR_ptrace, number, child, (long)address, data);
}

static void wait_for_trap(void) {
  int status = 0;
  system_call(__NR_waitpid, child, (long)&status, 0, 0);
  CHECK(status == stopped_by_sigtrap);
}

static int is_branch(const struct ptrace_bts_record* record, const char* from, const char* to) {
  return record->qualifier == PTRACE_BTS_BRANCH && record->branch.from == (unsigned long)from &&
         record->branch.to == (unsigned long)to;
}

static void check_mapping(long held) {
  const long arguments[] = {0, 8192, PROT_READ, MAP_SHARED, request(PTRACE_BTS_OPEN, 0, 0), 0};
  CHECK(arguments[4] >= 0);
  const char* memory = (const char*)system_call(__NR_mmap, (long)arguments, 0, 0, 0);
  const struct ptrace_bts_state* state = (const void*)memory;
  CHECK(state->capacity == capacity && state->written == (__u64)held);
  CHECK(is_branch((const void*)(memory + state->ring_offset), first_jump, first_jump + 2));
}

static void check_requests(const char* vdso_entry) {
  static struct ptrace_bts_record records[capacity];
  static struct ptrace_bts_read read = {.count = 1, .end = ~0ULL};
  struct ptrace_bts_config config = {sizeof records, PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE};
  CHECK(request(PTRACE_BTS_SIZE, 0, 0) == -ESRCH);
  CHECK(request(PTRACE_BTS_CONFIG, &config, sizeof config) == 16);
  CHECK(request(PTRACE_BTS_STATUS, &config, sizeof config) == 16 && config.bts_size == 24);
  request(PTRACE_CONT, 0, 0);
  wait_for_trap();

  const long held = request(PTRACE_BTS_SIZE, 0, 0);
  CHECK(held >= 4);
  check_mapping(held);
  CHECK(request(PTRACE_BTS_GET, records, -1) == -EINVAL);
  CHECK(request(PTRACE_BTS_GET, records, 1) == 24);
  CHECK(records[0].branch.to == (unsigned long)last_jump);
  read.records = (unsigned long)records;
  CHECK(request(PTRACE_BTS_READ, &read, sizeof read) == 1 && read.written == (__u64)held);
  CHECK(is_branch(records, last_jump, last_jump + 2));
  CHECK(request(PTRACE_BTS_DRAIN, records, sizeof records) == held);
  CHECK(is_branch(records + 1, vdso_call, vdso_entry));
  CHECK(request(PTRACE_BTS_CLEAR, 0, 0) == 0);
}

// The stack holds argc, then the arguments, the environment and the auxiliary vector.
static long find_vdso_entry(const long* stack) {
  enum { at_sysinfo = 32 };
  const long* word = stack + stack[0] + 2;
  while (*word++) continue;
  while (word[0] != AT_NULL && word[0] != at_sysinfo) word += 2;
  return word[1];
}

void run(const long* stack) {
  const long vdso_entry = find_vdso_entry(stack);
  if (stack[0] > 1) run_child(vdso_entry);
  child = system_call(__NR_fork, 0, 0, 0, 0);
  if (child == 0) {
    request(PTRACE_TRACEME, 0, 0);
    run_child(vdso_entry);
  }
  wait_for_trap();
  check_requests((const char*)vdso_entry);
  system_call(__NR_kill, child, sigkill, 0, 0);
  system_call(__NR_exit, 0, 0, 0, 0);
}
