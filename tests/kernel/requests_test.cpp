// SPDX-License-Identifier: MIT
// What each request returns, and every way in which it fails.
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include <gtest/gtest.h>

#include "tracee.hpp"

namespace bts::kernel_test {
namespace {

constexpr std::uint32_t mib = 1 << 20;
const void* const bad_address = reinterpret_cast<void*>(0x1000);

// The child makes 29 branches each time that it is run.
class requests : public testing::Test {
 protected:
  long configure(ptrace_bts_config config) const {
    return child.request(PTRACE_BTS_CONFIG, &config, sizeof config);
  }
  void fill(std::uint32_t capacity) {
    child.start(trace, capacity);
    ASSERT_EQ(child.run(), SIGTRAP);
  }
  [[nodiscard]] entries newest(long count) const { return {all.end() - count, all.end()}; }

  tracee child{[] {
    while (true) make_calls(10);
  }};
  const entries all = calls_trace(10);
};

TEST_F(requests, need_a_configured_thread) {
  ptrace_bts_read buffer{};
  for (long number = PTRACE_BTS_STATUS; number <= PTRACE_BTS_OPEN; ++number) {
    EXPECT_EQ(child.request(number, &buffer, sizeof buffer), -ESRCH) << number;
  }
  EXPECT_EQ(child.request(PTRACE_BTS_OPEN + 1), -EIO);
}

TEST_F(requests, need_the_tracer_and_a_stopped_thread) {
  fill(10);
  in_child([this] { EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH); });
  tracee sleeper([] {
    breakpoint();
    pause();
  });
  sleeper.start(trace, 10);
  sleeper.resume();
  EXPECT_EQ(sleeper.request(PTRACE_BTS_SIZE), -ESRCH);
}

TEST_F(requests, config_refuses_bad_input_and_then_changes_nothing) {
  fill(10);
  const ptrace_bts_config good{240, trace | alloc, 0, 0};
  EXPECT_EQ(child.request(PTRACE_BTS_CONFIG, &good, 15), -EIO);
  EXPECT_EQ(child.request(PTRACE_BTS_CONFIG, bad_address, 16), -EFAULT);
  for (std::uint32_t unknown = 0x40; unknown != 0; unknown <<= 1) {
    EXPECT_EQ(configure({240, alloc | unknown}), -EINVAL);
  }
  EXPECT_EQ(configure({240, trace | alloc | PTRACE_BTS_O_HARDWARE}), -EINVAL);
  EXPECT_EQ(configure({23, trace | alloc}), -EINVAL);
  for (const std::uint32_t signal : {0U, unsigned{SIGKILL}, 65U, ~0U}) {
    EXPECT_EQ(configure({240, trace | alloc | stop_when_full, signal}), -EINVAL);
  }
  EXPECT_EQ(child.configure(sched | alloc | stop_when_full, 3), -EINVAL);
  EXPECT_EQ(configure({16 * mib + 1, trace | alloc}), -E2BIG);
  EXPECT_EQ(configure({~0U, trace | alloc}), -E2BIG);
  EXPECT_EQ(configure({480, PTRACE_BTS_O_TRACE | PTRACE_BTS_O_HARDWARE | alloc}), -EOPNOTSUPP);

  EXPECT_EQ(child.status().size, 240U);
  EXPECT_EQ(child.drain(), newest(10));
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_GT(child.request(PTRACE_BTS_SIZE), 0);
}

TEST_F(requests, the_first_config_must_allocate) {
  EXPECT_EQ(configure({240, trace}), -EINVAL);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
}

TEST_F(requests, status_gives_whole_records_and_the_source) {
  ASSERT_EQ(configure({1000, PTRACE_BTS_O_TRACE | sched | stop_when_full | alloc, SIGUSR2}), 16);
  ptrace_bts_config status = child.status();
  EXPECT_EQ(status.size, 984U);
  EXPECT_EQ(status.flags, trace | sched | stop_when_full);
  EXPECT_EQ(status.signal, unsigned{SIGUSR2});
  EXPECT_EQ(status.bts_size, 24U);
  EXPECT_EQ(configure(status), 16);
  EXPECT_EQ(child.request(PTRACE_BTS_STATUS, &status, 15), -EIO);
  EXPECT_EQ(child.request(PTRACE_BTS_STATUS, bad_address, 16), -EFAULT);
}

TEST_F(requests, config_keeps_the_records_and_can_pause) {
  fill(100);
  EXPECT_EQ(child.configure(trace | alloc, 100), 16);
  EXPECT_EQ(child.configure(0), 16);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.drain(), all);
  EXPECT_EQ(child.configure(trace), 16);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.drain(), all);
}

TEST_F(requests, resizing_keeps_the_newest_and_their_numbers) {
  fill(20);
  child.start(trace, 50);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), 20);
  child.start(trace, 7);
  const ptrace_bts_read totals = child.totals();
  EXPECT_EQ(totals.written, 29U);
  EXPECT_EQ(totals.oldest, 22U);
  EXPECT_EQ(totals.lost, 22U);
  EXPECT_EQ(child.drain(), newest(7));
}

TEST_F(requests, size_zero_frees) {
  fill(10);
  EXPECT_EQ(child.configure(alloc, 0), 0);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
  EXPECT_EQ(child.configure(alloc, 0), 0);
  EXPECT_TRUE(module_becomes_idle());
  EXPECT_EQ(child.run(), SIGTRAP);
}

TEST(wrapping, every_capacity_holds_the_newest_records) {
  const entries all = calls_trace(4);
  for (long capacity = 1; capacity <= 12; ++capacity) {
    tracee child([] { make_calls(4); });
    child.start(trace, capacity);
    ASSERT_EQ(child.run(), SIGTRAP);
    const long held = std::min(capacity, 11L);
    ASSERT_EQ(child.request(PTRACE_BTS_SIZE), held);
    for (long index = 0; index < held; ++index) EXPECT_EQ(child.get(index), all[10 - index]);
    EXPECT_EQ(child.totals().lost, 11U - held);
    EXPECT_EQ(child.drain(), entries(all.end() - held, all.end()));
    EXPECT_EQ(child.request(PTRACE_BTS_SIZE), 0);
  }
}

TEST_F(requests, get_checks_its_index_and_pointer) {
  fill(100);
  entry record;
  for (const std::uint64_t index : {29ULL, 100ULL, 1ULL << 32, ~0ULL}) {
    EXPECT_EQ(child.request(PTRACE_BTS_GET, &record, index), -EINVAL);
  }
  EXPECT_EQ(child.request(PTRACE_BTS_GET, bad_address, 0), -EFAULT);
}

TEST_F(requests, clear_keeps_the_numbering_and_loses_nothing) {
  fill(100);
  EXPECT_EQ(child.request(PTRACE_BTS_CLEAR), 0);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), 0);
  EXPECT_EQ(child.request(PTRACE_BTS_DRAIN), 0);
  EXPECT_EQ(child.totals().oldest, 29U);
  EXPECT_EQ(child.totals().lost, 0U);
}

TEST_F(requests, a_failed_drain_consumes_nothing) {
  fill(10);
  char* pages = static_cast<char*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + 4096, 4096, PROT_NONE);
  EXPECT_EQ(child.request(PTRACE_BTS_DRAIN, pages, 239), -EIO);
  EXPECT_EQ(child.request(PTRACE_BTS_DRAIN, pages + 4096 - 239, 240), -EFAULT);
  EXPECT_EQ(child.drain(), newest(10));
  munmap(pages, 8192);
}

TEST(reading, gives_any_range_newest_first) {
  tracee child([] { make_calls(40); });
  child.start(trace, 70);
  ASSERT_EQ(child.run(), SIGTRAP);
  const entries all = calls_trace(40);
  for (const std::uint64_t end : {0ULL, 49ULL, 50ULL, 70ULL, 71ULL, 119ULL, 120ULL, ~0ULL}) {
    for (const std::uint64_t count : {0ULL, 1ULL, 33ULL, 70ULL, ~0ULL}) {
      entries expected;
      for (auto n = std::min<std::uint64_t>(end, 119); n > 49 && expected.size() < count; --n) {
        expected.push_back(all[n - 1]);
      }
      entries records(70);
      ptrace_bts_read read{address_of(records.data()), count, end};
      records.resize(child.request(PTRACE_BTS_READ, &read, sizeof read));
      EXPECT_EQ(records, expected) << end << ' ' << count;
      EXPECT_EQ(read.end, std::min<std::uint64_t>(end, 119));
      EXPECT_EQ(read.oldest, 49U);
      EXPECT_EQ(read.written, 119U);
    }
  }
}

TEST_F(requests, read_checks_its_size_and_pointers) {
  fill(10);
  ptrace_bts_read read{address_of(bad_address), 1, ~0ULL};
  EXPECT_EQ(child.request(PTRACE_BTS_READ, &read, sizeof read - 1), -EIO);
  EXPECT_EQ(child.request(PTRACE_BTS_READ, bad_address, sizeof read), -EFAULT);
  EXPECT_EQ(child.request(PTRACE_BTS_READ, &read, sizeof read), -EFAULT);
}

std::uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

TEST(schedule, arrivals_and_departures_alternate_on_the_monotonic_clock) {
  tracee child([] {
    breakpoint();
    for (int nap = 0; nap < 5; ++nap) raise(SIGUSR2);
    breakpoint();
  });
  child.start(sched, 1000);
  std::uint64_t clock = now();
  while (child.run() == SIGUSR2) continue;
  const entries records = child.drain();
  ASSERT_GE(records.size(), 12U);
  for (std::size_t index = 0; index < records.size(); ++index) {
    EXPECT_EQ(records[index].qualifier, 2 + index % 2);
    EXPECT_GE(records[index].first, std::exchange(clock, records[index].first));
    EXPECT_EQ(records[index].second, static_cast<std::uint64_t>(child.pid()));
  }
  EXPECT_EQ(records.back().qualifier, unsigned{PTRACE_BTS_TASK_DEPARTS});
  EXPECT_LE(clock, now());
}

TEST(lifetime, state_survives_exec) {
  tracee child([] {
    breakpoint();
    execl(BTS_TRACER_32, "", "idle", nullptr);
  });
  child.start(trace, 1000);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_FALSE(child.drain().empty());
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_FALSE(child.drain().empty());
}

TEST(lifetime, state_is_not_inherited) {
  tracee child([] {
    breakpoint();
    fork();
  });
  child.start(trace, 1000);
  child.request(PTRACE_SETOPTIONS, nullptr, PTRACE_O_TRACEFORK);
  ASSERT_EQ(child.run(), SIGTRAP);
  long grandchild = 0;
  child.request(PTRACE_GETEVENTMSG, nullptr, address_of(&grandchild));
  ASSERT_EQ(waitpid(grandchild, nullptr, __WALL), grandchild);
  EXPECT_EQ(syscall(SYS_ptrace, PTRACE_BTS_SIZE, grandchild, 0, 0), -1);
  EXPECT_EQ(errno, ESRCH);
  EXPECT_EQ(ptrace(PTRACE_DETACH, grandchild, 0, 0), 0);
}

TEST(lifetime, a_tracer_of_32_bits_works) {
  in_child([] {
    execl(BTS_TRACER_32, "", nullptr);
    FAIL();
  });
}

TEST_F(requests, the_sysctl_binds_root_too) {
  const std::string sysctl = "/proc/sys/kernel/bts_max_size";
  EXPECT_EQ(read_file(sysctl), "16777216\n");
  EXPECT_EQ(configure({16 * mib, alloc}), 16);
  write_file(sysctl, "4096");
  EXPECT_EQ(configure({4097, alloc}), -E2BIG);
  EXPECT_EQ(configure({4096, alloc}), 16);
  write_file(sysctl, "16777216");
}

TEST(limits, a_user_is_bound_by_rlimit_memlock) {
  in_child([] {
    become_user(mib);
    constexpr std::uint32_t most = mib * 3 / 4 / record_size;
    tracee first(breakpoint), second(breakpoint);
    EXPECT_EQ(first.configure(alloc, 2 * most), -ENOMEM);
    first.start(0, most - 1);
    first.start(0, most);  // The ring that it replaces does not count.
    EXPECT_EQ(second.configure(alloc, most), -ENOMEM);

    const long descriptor = first.request(PTRACE_BTS_OPEN);
    first.resume(0, PTRACE_DETACH);
    EXPECT_EQ(second.configure(alloc, most), -ENOMEM);
    close(static_cast<int>(descriptor));
    EXPECT_EQ(second.configure(alloc, most), 16);
  });
}

TEST(limits, the_ring_is_charged_to_the_cgroup_of_the_tracer) {
  const std::string group = "/sys/fs/cgroup/tracer";
  write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
  ASSERT_EQ(mkdir(group.c_str(), 0755), 0);
  in_child([&group] {
    tracee child(breakpoint);
    write_file(group + "/cgroup.procs", "0");
    write_file(group + "/memory.max", "12M");
    EXPECT_EQ(child.configure(alloc, 16 * mib / record_size), -ENOMEM);
    child.start(0, 8 * mib / record_size);
    EXPECT_GE(std::stoul(read_file(group + "/memory.current")), 8 * mib);
  });
  rmdir(group.c_str());
}

}  // namespace
}  // namespace bts::kernel_test
