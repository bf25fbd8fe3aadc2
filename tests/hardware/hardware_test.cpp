// SPDX-License-Identifier: MIT
// The hardware source, through the raw requests. Needs root, the module and two CPUs with BTS.
#include <elf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/rseq.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include <gtest/gtest.h>

#include "kernel/tracee.hpp"
#include "workloads.hpp"

namespace bts::kernel_test {
namespace {

constexpr std::uint32_t any_source = alloc | PTRACE_BTS_O_TRACE;
constexpr std::uint32_t hardware = any_source | PTRACE_BTS_O_HARDWARE;
constexpr std::uint32_t large_ring = 100'000;
constexpr std::uint32_t least_signal_ring = 6143;

std::function<void()> between_stops(const std::function<void()>& body) {
  return [body] {
    breakpoint();
    body();
    breakpoint();
  };
}

bool is_branch_from(const entry& record, const void* from) {
  return record.qualifier == PTRACE_BTS_BRANCH && record.first == address_of(from);
}

long count_branches(const entries& records, const void* from = counted_branch) {
  return std::count_if(records.begin(), records.end(),
                       [&](const auto& record) { return is_branch_from(record, from); });
}

std::vector<std::uint64_t> gap_reasons(const entries& records) {
  std::vector<std::uint64_t> reasons;
  for (const auto& record : records) {
    if (record.qualifier == PTRACE_BTS_GAP) reasons.push_back(record.first);
  }
  return reasons;
}

bool has_kernel_address(const entries& records) {
  return std::any_of(records.begin(), records.end(), [](const auto& record) {
    return ((record.first | record.second) >> 63) != 0;
  });
}

std::uint32_t source_of(const tracee& child) {
  return child.status().flags & (PTRACE_BTS_O_TRAP | PTRACE_BTS_O_HARDWARE);
}

// A perf event that wants the processor's one trace store, for a thread or for a whole CPU.
class rival {
 public:
  rival(pid_t thread, int cpu, bool pinned) {
    perf_event_attr attributes{};
    attributes.size = sizeof attributes;
    attributes.type = PERF_TYPE_HARDWARE;
    attributes.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
    attributes.sample_period = 1;
    attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR;
    attributes.exclude_kernel = true;
    attributes.pinned = pinned;
    descriptor_ = static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, cpu, -1, 0));
    EXPECT_GE(descriptor_, 0) << "perf_event_open: errno " << errno;
    page_ = mmap(nullptr, mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  }
  rival(const rival&) = delete;
  rival& operator=(const rival&) = delete;
  ~rival() {
    munmap(page_, mapped_size);
    close(descriptor_);
  }

  bool has_samples() const { return static_cast<perf_event_mmap_page*>(page_)->data_head > 0; }

 private:
  static constexpr std::size_t mapped_size = 65 * 4096;
  int descriptor_;
  void* page_;
};

struct rival_on_every_cpu {
  rival first{-1, 0, true};
  rival second{-1, 1, true};
};

TEST(hardware, is_the_default_and_is_not_forced) {
  tracee child(between_stops([] {}));
  child.start(any_source, 16);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_HARDWARE);
  child.start(alloc | trace, 16);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
}

// The processor interrupts at 2560 records and has room for 2730.
TEST(hardware, records_are_exact_around_the_size_of_the_store) {
  for (const std::uint64_t calls : {1, 851, 852, 853, 854, 855, 910, 911, 1707, 20'000}) {
    tracee child([&] { make_calls(calls); });
    child.start(hardware, large_ring);
    ASSERT_EQ(child.run(), SIGTRAP);
    EXPECT_TRUE(child.drain() == calls_trace(calls)) << calls << " calls";
  }
}

entries records_of_ls(std::uint32_t flags) {
  tracee child([] {
    personality(ADDR_NO_RANDOMIZE);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    execle("/bin/ls", "ls", "/usr", nullptr, std::array<char*, 1>{}.data());
  });
  child.start(flags, large_ring);
  child.request(PTRACE_SETOPTIONS, nullptr, PTRACE_O_TRACEEXIT);
  EXPECT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.totals().lost, 0U);
  entries records = child.drain();
  EXPECT_EQ(child.run(), exited(0));
  return records;
}

TEST(hardware, a_real_program_gives_the_same_records_as_under_trap) {
  const entries expected = records_of_ls(trace);
  EXPECT_GT(expected.size(), 10'000U);
  EXPECT_TRUE(records_of_ls(hardware) == expected);
}

TEST(hardware, a_small_ring_keeps_the_newest_records) {
  tracee child(between_stops([] {
    take_branches(10'000);
    move_between_branches(3);
  }));
  child.start(hardware, 16);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries records = child.drain();
  EXPECT_EQ(records.size(), 16U);
  EXPECT_EQ(count_branches(records, branch_after_move), 1);
}

TEST(hardware, system_calls_faults_and_signals_show_no_kernel_address) {
  tracee child(between_stops([] {
    signal(SIGUSR1, [](int) { take_branches(7); });
    for (int i = 0; i < 20; ++i) {
      *static_cast<volatile char*>(
          mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
      raise(SIGUSR1);
    }
  }));
  child.start(hardware, large_ring);
  for (int stop = child.run(); stop == SIGUSR1;) stop = child.run(SIGUSR1);
  const entries records = child.drain();
  EXPECT_EQ(count_branches(records), 20 * 7);
  EXPECT_FALSE(has_kernel_address(records));
  EXPECT_TRUE(gap_reasons(records).empty());
}

// One letter for each record of interest.
std::string outline(const entries& records) {
  std::string letters;
  for (const auto& record : records) {
    if (record.qualifier == PTRACE_BTS_TASK_DEPARTS) {
      letters += 'D';
    } else if (record.qualifier == PTRACE_BTS_TASK_ARRIVES) {
      letters += 'A';
    } else if (is_branch_from(record, branch_before_move)) {
      letters += '(';
    } else {
      letters += is_branch_from(record, branch_after_move) ? ')' : '.';
    }
  }
  return letters;
}

TEST(hardware, migration_keeps_branches_in_order_with_schedule_records) {
  constexpr int moves = 20;
  tracee child(between_stops([] {
    move_between_branches(2);
    breakpoint();
    for (int i = 0; i < moves; ++i) {
      take_branches(3000);
      move_between_branches(1U << (i % 2));
    }
  }));
  ASSERT_EQ(child.run(), SIGTRAP);
  child.start(hardware | sched, large_ring);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries records = child.drain();
  EXPECT_EQ(count_branches(records), moves * 3000);

  const std::string letters = outline(records);
  int seen_moves = 0;
  for (std::size_t i = 0; i + 1 < letters.size(); ++i) {
    ASSERT_EQ(letters[i] == 'D', letters[i + 1] == 'A') << "a branch while off the CPU, at " << i;
    seen_moves += letters.compare(i, 3, "(DA") == 0;
  }
  EXPECT_EQ(seen_moves, moves);
  EXPECT_EQ(letters.front(), 'A');
  EXPECT_EQ(letters.back(), 'D');
}

TEST(hardware, threads_that_share_a_cpu_get_only_their_own_branches) {
  const auto take_turns = [](int branches) {
    move_between_branches(1);
    for (int i = 0; i < 50; ++i) {
      take_branches(branches);
      sched_yield();
    }
  };
  tracee first(between_stops([&] { take_turns(1000); }));
  tracee second(between_stops([&] { take_turns(7); }));
  tracee untraced(between_stops([&] { take_turns(333); }));
  first.start(hardware, large_ring);
  second.start(hardware, large_ring);
  for (auto* child : {&first, &second, &untraced}) child->resume();
  for (auto* child : {&first, &second, &untraced}) ASSERT_EQ(child->wait(), SIGTRAP);
  EXPECT_EQ(count_branches(first.drain()), 50 * 1000);
  EXPECT_EQ(count_branches(second.drain()), 50 * 7);
}

TEST(hardware, signal_flag_loses_nothing) {
  for (const std::uint32_t capacity : {least_signal_ring, least_signal_ring + 1234, 20'000U}) {
    tracee child(between_stops([] {
      sigset_t all;
      sigfillset(&all);
      sigprocmask(SIG_BLOCK, &all, nullptr);
      take_branches(100'000);
    }));
    child.start(hardware | stop_when_full | sched, capacity);
    long branches = 0;
    for (int stop = full_signal; stop == full_signal; branches += count_branches(child.drain())) {
      stop = child.run();
    }
    EXPECT_EQ(branches, 100'000);
    EXPECT_EQ(child.totals().lost, 0U);
  }
}

TEST(hardware, signal_flag_needs_a_ring_that_holds_a_whole_batch) {
  tracee child(between_stops([] {}));
  EXPECT_EQ(child.configure(hardware | stop_when_full, least_signal_ring - 1), -EINVAL);
  child.start(any_source, least_signal_ring - 1);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_HARDWARE);
  child.start(any_source | stop_when_full, least_signal_ring - 1);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
}

TEST(hardware, a_rival_on_the_thread_gives_ebusy_and_keeps_its_samples) {
  for (const bool pinned : {false, true}) {
    tracee child(between_stops([] { take_branches(100); }));
    const rival earlier(child.pid(), -1, pinned);
    EXPECT_EQ(child.configure(hardware, large_ring), -EBUSY);
    child.start(any_source, large_ring);
    EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
    ASSERT_EQ(child.run(), SIGTRAP);
    EXPECT_EQ(count_branches(child.drain()), 100);
    EXPECT_TRUE(earlier.has_samples());
  }
}

TEST(hardware, a_pinned_rival_on_the_cpus_gives_ebusy) {
  tracee child(between_stops([] {}));
  {
    const rival_on_every_cpu earlier;
    EXPECT_EQ(child.configure(hardware, 16), -EBUSY);
  }
  child.start(hardware, 16);
}

TEST(hardware, losing_the_slot_leaves_one_gap_and_recording_resumes) {
  tracee child(between_stops([] {
    take_branches(10);
    breakpoint();
    take_branches(5000);
    usleep(1000);
    breakpoint();
    take_branches(30);
  }));
  child.start(hardware, large_ring);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(count_branches(child.drain()), 10);
  {
    const rival_on_every_cpu later;
    ASSERT_EQ(child.run(), SIGTRAP);
  }
  const entries while_lost = child.drain();
  EXPECT_EQ(while_lost.size(), 1U);
  EXPECT_EQ(gap_reasons(while_lost), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});

  ASSERT_EQ(child.run(), SIGTRAP);
  const entries afterwards = child.drain();
  EXPECT_EQ(count_branches(afterwards), 30);
  EXPECT_TRUE(gap_reasons(afterwards).empty());
}

TEST(hardware, losing_the_slot_while_running_leaves_a_gap) {
  tracee child(between_stops([] {
    take_branches(10);
    const rival_on_every_cpu later;
    take_branches(5000);
  }));
  child.start(hardware, large_ring);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries records = child.drain();
  EXPECT_EQ(count_branches(records), 10);
  ASSERT_EQ(gap_reasons(records), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});
  EXPECT_EQ(records.back().qualifier, PTRACE_BTS_GAP);
}

TEST(hardware, freeing_the_ring_gives_the_slot_back) {
  tracee child(between_stops([] { take_branches(100); }));
  child.start(hardware, 16);
  ASSERT_EQ(child.configure(alloc, 0), 0);
  const rival later(child.pid(), -1, false);
  ASSERT_EQ(child.run(), SIGTRAP);
  // perf gets its samples as the thread leaves its CPU, which any request waits for.
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
  EXPECT_TRUE(later.has_samples());
}

entries trace_of_jump(std::uint64_t target) {
  tracee child(between_stops([&] { jump_to(target); }));
  child.start(hardware, large_ring);
  EXPECT_EQ(child.run(), SIGSEGV);
  EXPECT_EQ(child.run(), SIGSEGV);  // The fault comes again, but the jump doesn't.
  return child.drain();
}

TEST(hardware, a_target_where_the_kernel_has_no_code_is_reported) {
  for (const std::uint64_t target :
       {0x1234UL, 0xffff'8880'0000'0000, 0xffff'ffff'7fff'ffff, ~0UL}) {
    const entries records = trace_of_jump(target);
    ASSERT_FALSE(records.empty());
    EXPECT_TRUE(is_branch_from(records.back(), reinterpret_cast<void*>(jump_to)));
    EXPECT_EQ(records.back().second, target);
    EXPECT_TRUE(gap_reasons(records).empty());
  }
}

TEST(hardware, a_target_that_could_be_a_kernel_entry_is_a_gap) {
  for (const std::uint64_t target :
       {0xffff'ffff'8000'0000, 0xffff'ffff'8100'0000, 0xffff'ffff'c000'1000}) {
    const entries records = trace_of_jump(target);
    ASSERT_EQ(gap_reasons(records), std::vector<std::uint64_t>{PTRACE_BTS_GAP_AMBIGUOUS});
    EXPECT_EQ(records.back().qualifier, PTRACE_BTS_GAP);
    EXPECT_EQ(records.back().second, address_of(jump_to));
    EXPECT_FALSE(has_kernel_address(records));
  }
}

// Whether the page works depends on how the kernel was booted.
TEST(hardware, the_return_from_the_vsyscall_page_is_a_gap) {
  constexpr std::uint64_t getcpu = 0xffff'ffff'ff60'0800;
  const bool emulated = read_file("/proc/self/maps").find("[vsyscall]") != std::string::npos;
  tracee child(
      between_stops([] { reinterpret_cast<void (*)(long, long, long)>(getcpu)(0, 0, 0); }));
  child.start(hardware, large_ring);
  ASSERT_EQ(child.run(), emulated ? SIGTRAP : SIGSEGV);
  const entries records = child.drain();
  const auto call = std::find_if(records.begin(), records.end(),
                                 [](const entry& record) { return record.second == getcpu; });
  ASSERT_NE(call, records.end());
  EXPECT_EQ(call->qualifier, PTRACE_BTS_BRANCH);
  if (emulated) {
    EXPECT_EQ(call[1], (entry{PTRACE_BTS_GAP, PTRACE_BTS_GAP_UNOBSERVED, getcpu}));
  } else {
    EXPECT_EQ(call + 1, records.end());
  }
}

TEST(hardware, an_aborted_restartable_sequence_is_a_gap) {
  tracee child(
      [] { stop_inside_sequence(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset); });
  child.start(hardware, large_ring);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.drain(),
            (entries{{PTRACE_BTS_GAP, PTRACE_BTS_GAP_RSEQ, address_of(interrupted_point)}}));
}

std::uint64_t file_offset_of(const char* code) {
  const std::span segments(reinterpret_cast<Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
  for (const Elf64_Phdr& segment : segments) {
    const std::uint64_t within = address_of(code) - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && within < segment.p_filesz) return segment.p_offset + within;
  }
  return 0;
}

TEST(hardware, a_branch_under_a_uprobe_is_a_gap) {
  tracee child(between_stops([] { move_between_branches(3); }));
  perf_event_attr uprobe{};
  uprobe.size = sizeof uprobe;
  uprobe.type = std::stoi(read_file("/sys/bus/event_source/devices/uprobe/type"));
  uprobe.uprobe_path = address_of("/proc/self/exe");
  uprobe.probe_offset = file_offset_of(branch_before_move);
  const long descriptor = syscall(SYS_perf_event_open, &uprobe, child.pid(), -1, -1, 0);
  ASSERT_GE(descriptor, 0);
  child.start(hardware, large_ring);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries records = child.drain();
  const entry gap{PTRACE_BTS_GAP, PTRACE_BTS_GAP_UNOBSERVED, address_of(branch_before_move)};
  const auto found = std::find(records.begin(), records.end(), gap);
  ASSERT_NE(found, records.end());
  EXPECT_TRUE(is_branch_from(found[1], branch_after_move));
  close(static_cast<int>(descriptor));
}

std::string set_uid_copy_of(const char* path) {
  std::string copy = "/tmp/set-uid-XXXXXX";
  const int from = open(path, O_RDONLY);
  const int to = mkstemp(copy.data());
  EXPECT_GT(sendfile(to, from, nullptr, 1 << 24), 0);
  EXPECT_EQ(fchown(to, 65534, 65534), 0);
  EXPECT_EQ(fchmod(to, S_ISUID | 0755), 0);
  close(from);
  close(to);
  return copy;
}

// perf ends a thread's counters when it runs a set-uid program.
TEST(hardware, a_set_uid_exec_is_a_gap_unless_the_tracer_makes_a_request_at_its_stop) {
  const std::string program = set_uid_copy_of(MODEL_PROGRAM);
  for (const bool makes_request : {true, false}) {
    tracee child(between_stops([&] { execl(program.c_str(), "program", nullptr); }));
    child.start(hardware, large_ring);
    ptrace(PTRACE_SETOPTIONS, child.pid(), 0, PTRACE_O_TRACEEXIT);
    ASSERT_EQ(child.run(), SIGTRAP);
    if (makes_request) child.drain();
    ASSERT_EQ(child.run(), SIGTRAP);
    const entries records = child.drain();
    if (makes_request) {
      EXPECT_EQ(records.size(), 11U);  // The branches of model_program.S.
      EXPECT_TRUE(gap_reasons(records).empty());
    } else {
      EXPECT_EQ(gap_reasons(records), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});
    }
    EXPECT_EQ(child.run(), exited(0));
  }
  unlink(program.c_str());
}

TEST(hardware, the_last_branches_before_exit_reach_the_mapping) {
  tracee child(between_stops([] {
    take_branches(1234);
    _exit(0);
  }));
  child.start(hardware, large_ring);
  const int descriptor = static_cast<int>(child.request(PTRACE_BTS_OPEN));
  ASSERT_EQ(child.run(), exited(0));
  constexpr std::size_t size = 4096 + large_ring * record_size;
  void* const mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  const auto* state = static_cast<const ptrace_bts_state*>(mapping);
  const auto* ring =
      reinterpret_cast<const entry*>(static_cast<char*>(mapping) + state->ring_offset);
  const entries records(ring, ring + state->written);
  EXPECT_EQ(state->status, PTRACE_BTS_EXITED);
  EXPECT_EQ(count_branches(records), 1234);
  EXPECT_TRUE(gap_reasons(records).empty());
  munmap(mapping, size);
  close(descriptor);
}

}  // namespace
}  // namespace bts::kernel_test
