// SPDX-License-Identifier: MIT
// The trap source records exactly the branches, and neither program nor tracer notices it.
#include <asm/ldt.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <gtest/gtest.h>

#include "tracee.hpp"

namespace bts::kernel_test {

#define SCENARIO(name)    \
  extern "C" void name(); \
  extern "C" const entry name##_records[]

SCENARIO(near_forms);
SCENARIO(counting_forms);
SCENARIO(not_branches);
SCENARIO(far_forms);
SCENARIO(compatibility_mode);
SCENARIO(based_segment);
SCENARIO(flag_instructions);
SCENARIO(stack_segment_loads);
SCENARIO(unmapped_target);
SCENARIO(kernel_target);
SCENARIO(faulting_branch);
SCENARIO(distant_pages);
SCENARIO(vsyscall);
SCENARIO(watched_store);

extern "C" {
void all_conditions();
void own_trap_flag();
void restartable(void* area);
extern char segment_base[], far_pages[], watched[], after_store[], at_breakpoint[],
    own_trap_flag_jump[], rseq_declaration[], rseq_retry[], rseq_start[], rseq_end[], rseq_abort[];
}

namespace {

constexpr std::uint64_t trap_flag = 0x100;
constexpr std::size_t page = 4096;

entries listed(const entry* table) {
  entries records;
  while (table->qualifier != 0) records.push_back(*table++);
  return records;
}

void expect_trace(const std::function<void()>& body, const entry* expected, int stop = SIGTRAP) {
  tracee child(body);
  child.start(trace, 1000);
  ASSERT_EQ(child.run(), stop);
  EXPECT_EQ(child.drain(), listed(expected)) << "at " << std::hex << child.registers().rip;
  EXPECT_EQ(child.registers().eflags & trap_flag, 0U);
}

// In a traced child: gives up without reaching the first stop.
void require(bool condition) {
  if (!condition) _exit(1);
}

TEST(trap, near_branches) {
  expect_trace(near_forms, near_forms_records);
}

TEST(trap, counting_branches) {
  expect_trace(counting_forms, counting_forms_records);
}

TEST(trap, repeats_and_system_calls_are_not_branches) {
  expect_trace(not_branches, not_branches_records);
}

TEST(trap, every_condition_agrees_with_the_processor) {
  tracee child(all_conditions);
  child.start(trace, 2000);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries records = child.drain();
  EXPECT_EQ(records.size(), 32U * 16);
  EXPECT_EQ(std::ranges::adjacent_find(records, {}, &entry::second), records.end());
}

TEST(trap, far_branches_and_iret) {
  expect_trace(far_forms, far_forms_records);
}

TEST(trap, code_of_32_bits) {
  expect_trace(compatibility_mode, compatibility_mode_records);
}

TEST(trap, code_of_16_bits_in_a_segment_with_a_base) {
  const auto body = [] {
    user_desc segment{};
    segment.base_addr = address_of(segment_base);
    segment.limit = 0xffff;
    segment.contents = MODIFY_LDT_CONTENTS_CODE;
    require(syscall(SYS_modify_ldt, 1, &segment, sizeof segment) == 0);
    based_segment();
  };
  expect_trace(body, based_segment_records);
}

TEST(trap, pushed_flags_are_clean) {
  expect_trace(flag_instructions, flag_instructions_records);
}

TEST(trap, instructions_after_a_load_of_ss) {
  expect_trace(stack_segment_loads, stack_segment_loads_records);
}

TEST(trap, a_branch_to_a_bad_address_is_the_newest_at_the_fault) {
  expect_trace(unmapped_target, unmapped_target_records, SIGSEGV);
  expect_trace(kernel_target, kernel_target_records, SIGSEGV);
}

TEST(trap, a_branch_that_faults_is_not_recorded) {
  expect_trace(faulting_branch, faulting_branch_records, SIGSEGV);
}

// Anonymous memory is never mapped ahead of its use, and a shared page survives being unmapped.
void make_absent(char* start, std::size_t size, int protection) {
  void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::copy_n(start, size, static_cast<char*>(copy));
  require(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
  require(mprotect(start, size, protection) == 0);
  // Alternating advice splits the mapping, so that one fault brings in one page.
  for (std::size_t at = 0; at < size; at += 2 * page) madvise(start + at, page, MADV_RANDOM);
  require(madvise(start, size, MADV_DONTNEED) == 0);
}

TEST(trap, absent_and_execute_only_pages) {
  // Without protection keys PROT_EXEC is readable, and the second run would prove nothing.
  ASSERT_NE(read_file("/proc/cpuinfo").find(" ospke"), std::string::npos);
  for (const int protection : {PROT_READ | PROT_EXEC, PROT_EXEC}) {
    const auto body = [protection] {
      make_absent(far_pages, 3 * page, protection);
      distant_pages();
    };
    expect_trace(body, distant_pages_records);
  }
}

void run_restartable() {
  restartable(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
}

TEST(trap, a_restartable_sequence_completes_and_leaves_a_gap) {
  for (const bool declaration_absent : {false, true}) {
    tracee child([declaration_absent] {
      require(__rseq_size > 0 && *static_cast<volatile char*>(rseq_declaration) == 0);
      if (declaration_absent) make_absent(rseq_declaration, page, PROT_READ);
      run_restartable();
    });
    child.start(trace, 1000);
    ASSERT_EQ(child.run(), SIGTRAP);

    // The kernel may abort it whenever it likes.
    const entry gap{PTRACE_BTS_GAP, PTRACE_BTS_GAP_RSEQ, address_of(rseq_start)};
    const entry retry{PTRACE_BTS_BRANCH, address_of(rseq_abort), address_of(rseq_retry)};
    const entries records = child.drain();
    entries expected{gap};
    while (expected.size() + 1 < records.size()) expected.insert(expected.end(), {retry, gap});
    expected.push_back({PTRACE_BTS_BRANCH, address_of(rseq_end), address_of(rseq_end) + 2});
    EXPECT_EQ(records, expected);
  }
}

TEST(trap, an_abort_leaves_a_gap_even_before_the_declaration_could_be_read) {
  tracee child([] {
    make_absent(rseq_declaration, page, PROT_READ);
    run_restartable();
  });
  child.start(trace, 1000);
  ASSERT_EQ(child.run(0, PTRACE_SINGLESTEP), SIGTRAP);  // A stop inside aborts it.
  ASSERT_EQ(child.run(), SIGTRAP);
  entries records = child.drain();
  records.resize(2);
  EXPECT_EQ(records,
            (entries{{PTRACE_BTS_GAP, PTRACE_BTS_GAP_RSEQ, address_of(rseq_start)},
                     {PTRACE_BTS_BRANCH, address_of(rseq_abort), address_of(rseq_retry)}}));
}

TEST(trap, the_signal_stop_waits_for_the_end_of_a_restartable_sequence) {
  tracee child(run_restartable);
  child.start(trace | stop_when_full, 1);
  int stop = full_signal;
  for (int stops = 0; stops < 100 && stop == full_signal; ++stops) {
    child.drain();
    stop = child.run();
  }
  EXPECT_EQ(stop, SIGTRAP);
  EXPECT_EQ(child.totals().lost, 0U);
}

// The guest must have been booted with vsyscall=xonly.
TEST(trap, the_return_from_the_vsyscall_page_is_a_gap) {
  expect_trace(vsyscall, vsyscall_records);
}

// The test's own file, and the offset of `address` in it, as uprobe_events wants them.
std::string place_in_file(const char* address) {
  std::ifstream maps("/proc/self/maps");
  std::uint64_t start = 0, end = 0, offset = 0;
  std::string word;
  char dash = 0;
  while (maps >> std::hex >> start >> dash >> end >> word >> offset && end <= address_of(address)) {
    std::getline(maps, word);
  }
  return "/proc/self/exe:" + std::to_string(address_of(address) - start + offset);
}

TEST(trap, a_branch_under_a_uprobe_is_a_gap) {
  const std::string tracing = "/sys/kernel/debug/tracing/";
  write_file(tracing + "uprobe_events", "p:probe " + place_in_file(at_breakpoint) + "\n");
  write_file(tracing + "events/uprobes/probe/enable", "1");
  entries expected = listed(watched_store_records);
  expected.back() = {PTRACE_BTS_GAP, PTRACE_BTS_GAP_UNOBSERVED, address_of(at_breakpoint)};
  {
    tracee child(watched_store);
    child.start(trace, 100);
    EXPECT_EQ(child.run(), SIGTRAP);
    EXPECT_EQ(child.drain(), expected);
  }
  write_file(tracing + "events/uprobes/probe/enable", "0");
  write_file(tracing + "uprobe_events", "");
}

TEST(trap, a_block_step_is_a_gap) {
  tracee child(watched_store);
  child.start(trace, 100);
  const std::uint64_t start = child.registers().rip;
  ASSERT_EQ(child.run(0, PTRACE_SINGLEBLOCK), SIGTRAP);
  EXPECT_EQ(child.drain(), (entries{{PTRACE_BTS_GAP, PTRACE_BTS_GAP_UNOBSERVED, start}}));
}

TEST(trap, a_blocked_and_ignored_sigtrap_stays_so) {
  tracee child([] {
    breakpoint();
    sigset_t all;
    sigfillset(&all);
    signal(SIGTRAP, SIG_IGN);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    sigprocmask(SIG_SETMASK, nullptr, &all);
    require(sigismember(&all, SIGTRAP) == 1 && signal(SIGTRAP, SIG_DFL) == SIG_IGN);
  });
  child.start(trace, 1000);
  EXPECT_EQ(child.run(), exited(0));
}

volatile int handled = 0;
volatile std::uint64_t flags_in_frame = 0;

void note_frame(int /*signal*/, siginfo_t* /*info*/, void* context) {
  handled = handled + 1;
  flags_in_frame = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
}

void skip_ud2(int signal, siginfo_t* info, void* context) {
  note_frame(signal, info, context);
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] += 2;
}

void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(signal, &action, nullptr);
}

TEST(trap, a_signal_frame_is_clean_and_recording_goes_on_after_it) {
  tracee child([] {
    handle(SIGILL, skip_ud2);
    breakpoint();
    asm volatile("ud2" ::: "memory");
    require(handled == 1 && (flags_in_frame & trap_flag) == 0);
    make_calls(2);
  });
  child.start(trace, 1000);
  ASSERT_EQ(child.run(), SIGILL);
  ASSERT_EQ(child.run(SIGILL), SIGTRAP);
  EXPECT_FALSE(child.drain().empty());
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.drain(), calls_trace(2));
}

TEST(trap, a_program_that_steps_itself_gets_its_own_traps) {
  tracee child([] {
    handle(SIGTRAP, note_frame);
    breakpoint();
    own_trap_flag();
    _exit(handled);
  });
  child.start(trace, 1000);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.get(0).first, address_of(own_trap_flag_jump));
  ASSERT_EQ(child.run(SIGTRAP), SIGTRAP);
  ASSERT_EQ(child.run(SIGTRAP), SIGTRAP);
  EXPECT_EQ(child.run(SIGTRAP), exited(3));
}

TEST(trap, the_tracer_may_single_step_in_between) {
  for (int steps = 1; steps <= 8; ++steps) {
    tracee child([] { make_calls(3); });
    child.start(trace, 100);
    for (int step = 1; step <= steps; ++step) {
      ASSERT_EQ(child.run(0, PTRACE_SINGLESTEP), SIGTRAP);
      EXPECT_EQ(child.signal_info().si_code, TRAP_TRACE);
      EXPECT_EQ(child.request(PTRACE_BTS_SIZE), step);
      EXPECT_EQ(child.get(0).second, child.registers().rip);
    }
    ASSERT_EQ(child.run(), SIGTRAP);
    EXPECT_EQ(child.signal_info().si_code, SI_KERNEL);
    EXPECT_EQ(child.drain(), calls_trace(3));
  }
}

TEST(trap, system_call_stops_change_nothing) {
  tracee child(not_branches);
  child.start(trace, 100);
  child.request(PTRACE_SETOPTIONS, nullptr, PTRACE_O_TRACESYSGOOD);
  int stops = 0;
  while (child.run(0, PTRACE_SYSCALL) == (SIGTRAP | 0x80)) ++stops;
  EXPECT_EQ(stops, 8);
  EXPECT_EQ(child.drain(), listed(not_branches_records));
}

TEST(trap, a_breakpoint_on_a_branch_does_not_count_as_one) {
  tracee child(watched_store);
  child.start(trace, 100);
  const std::uint64_t original = *reinterpret_cast<std::uint64_t*>(at_breakpoint);
  child.request(PTRACE_POKETEXT, at_breakpoint, (original & ~0xffULL) | 0xcc);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), 2);

  user_regs_struct registers = child.registers();
  ASSERT_EQ(--registers.rip, address_of(at_breakpoint));
  child.request(PTRACE_SETREGS, nullptr, address_of(&registers));
  child.request(PTRACE_POKETEXT, at_breakpoint, original);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.drain(), listed(watched_store_records));
}

void set_debug_register(const tracee& child, int number, std::uint64_t value) {
  const std::size_t offset = offsetof(user, u_debugreg) + number * sizeof(long);
  EXPECT_EQ(child.request(PTRACE_POKEUSER, reinterpret_cast<void*>(offset), value), 0);
}

void expect_debug_register_stop(const char* address, std::uint64_t control, const char* stop) {
  tracee child(watched_store);
  child.start(trace, 100);
  set_debug_register(child, 0, address_of(address));
  set_debug_register(child, 7, control);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.signal_info().si_code, TRAP_HWBKPT);
  EXPECT_EQ(child.registers().rip, address_of(stop));
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.signal_info().si_code, SI_KERNEL);
  EXPECT_EQ(child.drain(), listed(watched_store_records));
}

TEST(trap, a_hardware_breakpoint_is_reported) {
  expect_debug_register_stop(at_breakpoint, 0x1, at_breakpoint);
}

// Stock QEMU raises two debug exceptions here, and crashes its guest. Ours does not.
TEST(patched_emulator, a_watchpoint_is_reported) {
  constexpr std::uint64_t on_write_of_8_bytes = 0x90001;
  expect_debug_register_stop(watched, on_write_of_8_bytes, after_store);
}

TEST(trap, a_forked_child_runs_free) {
  tracee child([] {
    breakpoint();
    int status = -1;
    if (fork() == 0) _exit(7);
    ::wait(&status);
    _exit(WEXITSTATUS(status));
  });
  child.start(trace, 100);
  int stop = child.run();
  if (stop == SIGCHLD) stop = child.run();
  EXPECT_EQ(stop, exited(7));
}

}  // namespace
}  // namespace bts::kernel_test
