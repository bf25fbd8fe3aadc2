// SPDX-License-Identifier: MIT
// The hardware source, through the raw requests. Needs root, the module and two CPUs with BTS.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

#include <gtest/gtest.h>

#include "stopped_child.hpp"
#include "workloads.hpp"

namespace bts::testing {
namespace {

using records = std::vector<ptrace_bts_record>;

constexpr std::uint32_t hardware = PTRACE_BTS_O_HARDWARE;
constexpr std::uint32_t large_ring = 100'000;
constexpr std::uint32_t least_signal_ring = 6143;

bool is_branch_from(const ptrace_bts_record& record, const void* from) {
  return record.qualifier == PTRACE_BTS_BRANCH &&
         record.branch.from == reinterpret_cast<std::uint64_t>(from);
}

long count_branches(const records& trace, const void* from = counted_branch) {
  return std::count_if(trace.begin(), trace.end(),
                       [&](const auto& record) { return is_branch_from(record, from); });
}

std::vector<std::uint64_t> gap_reasons(const records& trace) {
  std::vector<std::uint64_t> reasons;
  for (const auto& record : trace) {
    if (record.qualifier == PTRACE_BTS_GAP) reasons.push_back(record.gap.reason);
  }
  return reasons;
}

bool has_kernel_address(const records& trace) {
  return std::any_of(trace.begin(), trace.end(), [](const auto& record) {
    return ((record.branch.from | record.branch.to) >> 63) != 0;
  });
}

std::uint32_t source_of(const stopped_child& child) {
  ptrace_bts_config config{};
  bts_request(PTRACE_BTS_STATUS, child.pid(), &config, sizeof config);
  return config.flags & (PTRACE_BTS_O_TRAP | PTRACE_BTS_O_HARDWARE);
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
  stopped_child child([] {});
  ASSERT_EQ(configure(child.pid(), 16, 0), 0);
  EXPECT_EQ(source_of(child), hardware);
  ASSERT_EQ(configure(child.pid(), 16, PTRACE_BTS_O_TRAP), 0);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
}

// The processor interrupts at 2560 records and has room for 2730.
TEST(hardware, records_each_branch_once_around_the_size_of_the_store) {
  for (const long count : {1, 2550, 2556, 2557, 2558, 2559, 2560, 2561, 2730, 5120, 50'000}) {
    stopped_child child([&] { take_branches(count); });
    ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
    ASSERT_EQ(child.resume(), SIGTRAP);
    const records trace = child.drain();
    EXPECT_EQ(count_branches(trace), count);
    EXPECT_TRUE(gap_reasons(trace).empty());
  }
}

TEST(hardware, a_small_ring_keeps_the_newest_records) {
  stopped_child child([] {
    take_branches(10'000);
    move_between_branches(3);
  });
  ASSERT_EQ(configure(child.pid(), 16, hardware), 0);
  ASSERT_EQ(child.resume(), SIGTRAP);
  const records trace = child.drain();
  EXPECT_EQ(trace.size(), 16U);
  EXPECT_EQ(count_branches(trace, branch_after_move), 1);
}

TEST(hardware, system_calls_faults_and_signals_show_no_kernel_address) {
  stopped_child child([] {
    signal(SIGUSR1, [](int) { take_branches(7); });
    for (int i = 0; i < 20; ++i) {
      *static_cast<volatile char*>(
          mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
      raise(SIGUSR1);
    }
  });
  ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
  for (int stop = child.resume(); stop == SIGUSR1;) stop = child.resume(SIGUSR1);
  const records trace = child.drain();
  EXPECT_EQ(count_branches(trace), 20 * 7);
  EXPECT_FALSE(has_kernel_address(trace));
  EXPECT_TRUE(gap_reasons(trace).empty());
}

// One letter for each record of interest.
std::string outline(const records& trace) {
  std::string letters;
  for (const auto& record : trace) {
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
  stopped_child child([] {
    move_between_branches(2);
    stop_here();
    for (int i = 0; i < moves; ++i) {
      take_branches(3000);
      move_between_branches(1U << (i % 2));
    }
  });
  ASSERT_EQ(child.resume(), SIGTRAP);
  ASSERT_EQ(configure(child.pid(), large_ring, hardware | PTRACE_BTS_O_SCHED), 0);
  ASSERT_EQ(child.resume(), SIGTRAP);
  const records trace = child.drain();
  EXPECT_EQ(count_branches(trace), moves * 3000);

  const std::string letters = outline(trace);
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
  stopped_child first([&] { take_turns(1000); });
  stopped_child second([&] { take_turns(7); });
  stopped_child untraced([&] { take_turns(333); });
  ASSERT_EQ(configure(first.pid(), large_ring, hardware), 0);
  ASSERT_EQ(configure(second.pid(), large_ring, hardware), 0);
  for (auto* child : {&first, &second, &untraced}) ptrace(PTRACE_CONT, child->pid(), 0, 0);
  for (auto* child : {&first, &second, &untraced}) ASSERT_EQ(child->wait_for_stop(), SIGTRAP);
  EXPECT_EQ(count_branches(first.drain()), 50 * 1000);
  EXPECT_EQ(count_branches(second.drain()), 50 * 7);
}

TEST(hardware, signal_flag_loses_nothing) {
  for (const std::uint32_t capacity : {least_signal_ring, least_signal_ring + 1234, 20'000U}) {
    stopped_child child([] {
      sigset_t all;
      sigfillset(&all);
      sigprocmask(SIG_BLOCK, &all, nullptr);
      take_branches(100'000);
    });
    ASSERT_EQ(configure(child.pid(), capacity, hardware | PTRACE_BTS_O_SIGNAL | PTRACE_BTS_O_SCHED),
              0);
    long branches = 0;
    for (int stop = SIGUSR2; stop == SIGUSR2; branches += count_branches(child.drain())) {
      stop = child.resume();
    }
    EXPECT_EQ(branches, 100'000);
    ptrace_bts_read range{};
    ASSERT_EQ(bts_request(PTRACE_BTS_READ, child.pid(), &range, sizeof range), 0);
    EXPECT_EQ(range.lost, 0U);
  }
}

TEST(hardware, signal_flag_needs_a_ring_that_holds_a_whole_batch) {
  stopped_child child([] {});
  EXPECT_EQ(configure(child.pid(), least_signal_ring - 1, hardware | PTRACE_BTS_O_SIGNAL), -EINVAL);
  ASSERT_EQ(configure(child.pid(), least_signal_ring - 1, 0), 0);
  EXPECT_EQ(source_of(child), hardware);
  ASSERT_EQ(configure(child.pid(), least_signal_ring - 1, PTRACE_BTS_O_SIGNAL), 0);
  EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
}

TEST(hardware, a_rival_on_the_thread_gives_ebusy_and_keeps_its_samples) {
  for (const bool pinned : {false, true}) {
    stopped_child child([] { take_branches(100); });
    const rival earlier(child.pid(), -1, pinned);
    EXPECT_EQ(configure(child.pid(), large_ring, hardware), -EBUSY);
    ASSERT_EQ(configure(child.pid(), large_ring, 0), 0);
    EXPECT_EQ(source_of(child), PTRACE_BTS_O_TRAP);
    ASSERT_EQ(child.resume(), SIGTRAP);
    EXPECT_EQ(count_branches(child.drain()), 100);
    EXPECT_TRUE(earlier.has_samples());
  }
}

TEST(hardware, a_pinned_rival_on_the_cpus_gives_ebusy) {
  stopped_child child([] {});
  {
    const rival_on_every_cpu earlier;
    EXPECT_EQ(configure(child.pid(), 16, hardware), -EBUSY);
  }
  EXPECT_EQ(configure(child.pid(), 16, hardware), 0);
}

TEST(hardware, losing_the_slot_leaves_one_gap_and_recording_resumes) {
  stopped_child child([] {
    take_branches(10);
    stop_here();
    take_branches(5000);
    usleep(1000);
    stop_here();
    take_branches(30);
  });
  ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
  ASSERT_EQ(child.resume(), SIGTRAP);
  EXPECT_EQ(count_branches(child.drain()), 10);
  {
    const rival_on_every_cpu later;
    ASSERT_EQ(child.resume(), SIGTRAP);
  }
  const records while_lost = child.drain();
  EXPECT_EQ(while_lost.size(), 1U);
  EXPECT_EQ(gap_reasons(while_lost), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});

  ASSERT_EQ(child.resume(), SIGTRAP);
  const records afterwards = child.drain();
  EXPECT_EQ(count_branches(afterwards), 30);
  EXPECT_TRUE(gap_reasons(afterwards).empty());
}

TEST(hardware, losing_the_slot_while_running_leaves_a_gap) {
  stopped_child child([] {
    take_branches(10);
    const rival_on_every_cpu later;
    take_branches(5000);
  });
  ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
  ASSERT_EQ(child.resume(), SIGTRAP);
  const records trace = child.drain();
  EXPECT_EQ(count_branches(trace), 10);
  ASSERT_EQ(gap_reasons(trace), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});
  EXPECT_EQ(trace.back().qualifier, PTRACE_BTS_GAP);
}

TEST(hardware, freeing_the_ring_gives_the_slot_back) {
  stopped_child child([] { take_branches(100); });
  ASSERT_EQ(configure(child.pid(), 16, hardware), 0);
  ptrace_bts_config none{0, PTRACE_BTS_O_ALLOC, 0, 0};
  ASSERT_EQ(bts_request(PTRACE_BTS_CONFIG, child.pid(), &none, sizeof none), 0);
  const rival later(child.pid(), -1, false);
  ASSERT_EQ(child.resume(), SIGTRAP);
  EXPECT_TRUE(later.has_samples());
}

records trace_of_jump(std::uint64_t target) {
  stopped_child child([&] { jump_to(target); });
  EXPECT_EQ(configure(child.pid(), large_ring, hardware), 0);
  EXPECT_EQ(child.resume(), SIGSEGV);
  EXPECT_EQ(child.resume(), SIGSEGV);  // The fault comes again, but the jump doesn't.
  return child.drain();
}

TEST(hardware, a_target_where_the_kernel_has_no_code_is_reported) {
  for (const std::uint64_t target :
       {0x1234UL, 0xffff'8880'0000'0000, 0xffff'ffff'7fff'ffff, ~0UL}) {
    const records trace = trace_of_jump(target);
    ASSERT_FALSE(trace.empty());
    EXPECT_TRUE(is_branch_from(trace.back(), reinterpret_cast<void*>(jump_to)));
    EXPECT_EQ(trace.back().branch.to, target);
    EXPECT_TRUE(gap_reasons(trace).empty());
  }
}

TEST(hardware, a_target_that_could_be_a_kernel_entry_is_a_gap) {
  for (const std::uint64_t target :
       {0xffff'ffff'8000'0000, 0xffff'ffff'8100'0000, 0xffff'ffff'c000'1000}) {
    const records trace = trace_of_jump(target);
    ASSERT_EQ(gap_reasons(trace), std::vector<std::uint64_t>{PTRACE_BTS_GAP_AMBIGUOUS});
    EXPECT_EQ(trace.back().qualifier, PTRACE_BTS_GAP);
    EXPECT_EQ(trace.back().gap.address, reinterpret_cast<std::uint64_t>(jump_to));
    EXPECT_FALSE(has_kernel_address(trace));
  }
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
    stopped_child child([&] { execl(program.c_str(), "program", nullptr); });
    ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
    ptrace(PTRACE_SETOPTIONS, child.pid(), 0, PTRACE_O_TRACEEXIT);
    ASSERT_EQ(child.resume(), SIGTRAP);
    if (makes_request) child.drain();
    ASSERT_EQ(child.resume(), SIGTRAP);
    const records trace = child.drain();
    if (makes_request) {
      EXPECT_EQ(trace.size(), 11U);  // The branches of model_program.S.
      EXPECT_TRUE(gap_reasons(trace).empty());
    } else {
      EXPECT_EQ(gap_reasons(trace), std::vector<std::uint64_t>{PTRACE_BTS_GAP_SLOT_LOST});
    }
    EXPECT_EQ(child.resume(), 0);
  }
  unlink(program.c_str());
}

TEST(hardware, the_last_branches_before_exit_reach_the_mapping) {
  stopped_child child([] {
    take_branches(1234);
    _exit(0);
  });
  ASSERT_EQ(configure(child.pid(), large_ring, hardware), 0);
  const int descriptor = static_cast<int>(bts_request(PTRACE_BTS_OPEN, child.pid()));
  ASSERT_EQ(child.resume(), 0);
  constexpr std::size_t size = 4096 + large_ring * sizeof(ptrace_bts_record);
  void* const mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  const auto* state = static_cast<const ptrace_bts_state*>(mapping);
  const auto* ring =
      reinterpret_cast<const ptrace_bts_record*>(static_cast<char*>(mapping) + state->ring_offset);
  const records trace(ring, ring + state->written);
  EXPECT_EQ(state->status, PTRACE_BTS_EXITED);
  EXPECT_EQ(count_branches(trace), 1234);
  EXPECT_TRUE(gap_reasons(trace).empty());
  munmap(mapping, size);
  close(descriptor);
}

}  // namespace
}  // namespace bts::testing
