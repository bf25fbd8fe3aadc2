// SPDX-License-Identifier: MIT
// The descriptor that OPEN returns.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

#include <atomic>
#include <list>

#include <gtest/gtest.h>

#include "tracee.hpp"

namespace bts::kernel_test {
namespace {

std::uint64_t load(const __u64& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

class mapping {
 public:
  explicit mapping(const tracee& child, std::uint64_t watermark = 0)
      : fd(static_cast<int>(child.request(PTRACE_BTS_OPEN, nullptr, watermark))),
        size_(4096 + child.status().size),
        state(static_cast<ptrace_bts_state*>(mmap(nullptr, size_, PROT_READ, MAP_SHARED, fd, 0))) {}
  mapping(const mapping&) = delete;
  ~mapping() {
    munmap(state, size_);
    close(fd);
  }

  [[nodiscard]] std::uint64_t counter(int index) const {
    return load(reinterpret_cast<const __u64*>(state + 1)[index]);
  }
  [[nodiscard]] entry at(std::uint64_t sequence) const {
    const auto* ring = reinterpret_cast<const entry*>(address_of(state) + state->ring_offset);
    return ring[sequence % state->capacity];
  }
  [[nodiscard]] entries held() const {
    entries records;
    for (auto n = state->oldest; n < state->written; ++n) records.push_back(at(n));
    return records;
  }
  [[nodiscard]] int events(int timeout_ms = 0) const {
    pollfd wanted{fd, POLLIN, 0};
    poll(&wanted, 1, timeout_ms);
    return wanted.revents;
  }
  long read(ptrace_bts_notice& notice) const {
    const long result = ::read(fd, &notice, sizeof notice);
    return result < 0 ? -errno : result;
  }

  const int fd;

 private:
  const std::size_t size_;

 public:
  ptrace_bts_state* const state;
};

constexpr int for_ever = -1;

void make_calls_twice() {
  make_calls(10);
  make_calls(10);
}

TEST(descriptor, open_checks_its_arguments) {
  tracee child(breakpoint);
  child.start(trace, 10);
  EXPECT_EQ(child.request(PTRACE_BTS_OPEN, &child, 0), -EINVAL);
  EXPECT_EQ(child.request(PTRACE_BTS_OPEN, nullptr, 11), -EINVAL);
  EXPECT_EQ(fcntl(mapping(child, 10).fd, F_GETFD), FD_CLOEXEC);
}

TEST(descriptor, maps_the_state_and_the_ring) {
  tracee child(make_calls_twice);
  child.start(trace, 20);
  const mapping map(child);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), 20);
  EXPECT_EQ(map.state->capacity, 20U);
  EXPECT_EQ(map.state->record_size, 24U);
  EXPECT_EQ(map.state->map_size, 8192U);
  EXPECT_EQ(map.state->status, unsigned{PTRACE_BTS_LIVE});
  EXPECT_EQ(map.state->written, 29U);
  EXPECT_EQ(map.state->lost, 9U);
  EXPECT_EQ(map.state->arrived, 0U);
  EXPECT_EQ(map.state->version % 2, 0U);
  ASSERT_GE(map.state->counter_count, 3U);
  EXPECT_GT(map.counter(PTRACE_BTS_COUNTER_CPU_TIME), 0U);
  EXPECT_GE(map.counter(PTRACE_BTS_COUNTER_SWITCHES), 1U);
  EXPECT_EQ(map.counter(PTRACE_BTS_COUNTER_BRANCHES), 29U);
  const entries mapped = map.held();
  EXPECT_EQ(mapped, child.drain());
}

TEST(descriptor, cannot_be_written_or_mapped_beyond_its_end) {
  tracee child(breakpoint);
  child.start(trace, 20);
  const mapping map(child);
  for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
    EXPECT_EQ(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, sharing, map.fd, 0), MAP_FAILED);
  }
  EXPECT_EQ(mprotect(map.state, 4096, PROT_READ | PROT_WRITE), -1);
  EXPECT_EQ(write(map.fd, "x", 1), -1);
  const int memory = open("/proc/self/mem", O_RDWR);
  EXPECT_EQ(pwrite(memory, "x", 1, static_cast<off_t>(address_of(map.state))), -1);
  close(memory);
  EXPECT_EQ(mmap(nullptr, 3 * 4096, PROT_READ, MAP_SHARED, map.fd, 0), MAP_FAILED);
  EXPECT_EQ(mmap(nullptr, 4096, PROT_READ, MAP_SHARED, map.fd, 2 * 4096), MAP_FAILED);
  EXPECT_EQ(mremap(map.state, 2 * 4096, 3 * 4096, MREMAP_MAYMOVE), MAP_FAILED);
}

TEST(descriptor, maps_for_a_reader_whose_reads_imply_execution) {
  in_child([] {
    tracee child(breakpoint);
    child.start(trace, 20);
    const mapping map(child);
    EXPECT_EQ(mmap(nullptr, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, map.fd, 0), MAP_FAILED);
    personality(READ_IMPLIES_EXEC);
    EXPECT_NE(mmap(nullptr, 4096, PROT_READ, MAP_SHARED, map.fd, 0), MAP_FAILED);
    EXPECT_EQ(read_file("/proc/self/maps").find("r-xs"), std::string::npos);
  });
}

TEST(descriptor, a_live_reader_gets_right_records_or_knows_that_it_was_overtaken) {
  tracee child([] { make_calls(~0ULL); });
  child.start(trace, 64);
  const mapping map(child);
  const entries cycle = calls_trace(2);
  child.resume();
  for (int checks = 0; checks < 50;) {
    const std::uint64_t first = load(map.state->oldest);
    const std::uint64_t end = std::min(load(map.state->written), first + 64);
    entries copy;
    for (auto n = first; n < end; ++n) copy.push_back(map.at(n));
    if (checks % 2 == 0) usleep(100);
    std::atomic_thread_fence(std::memory_order_acquire);
    for (auto n = load(map.state->oldest); n < end; ++n) ASSERT_EQ(copy[n - first], cycle[n % 3]);
    if (first > 0) ++checks;
  }
}

TEST(descriptor, polls_readable_at_each_watermark) {
  tracee child(make_calls_twice);
  child.start(trace, 100);
  const mapping reached(child, 29), missed(child, 30), never(child);
  ptrace_bts_notice notice{};
  EXPECT_EQ(reached.events(), 0);
  EXPECT_EQ(reached.read(notice), -EAGAIN);
  child.resume();
  EXPECT_EQ(reached.events(for_ever), POLLIN);
  ASSERT_EQ(child.wait(), SIGTRAP);
  EXPECT_EQ(missed.events(), 0);
  EXPECT_EQ(::read(reached.fd, &notice, 15), -1);
  EXPECT_EQ(reached.read(notice), 16);
  EXPECT_EQ(notice.written, 29U);
  EXPECT_EQ(reached.events(), 0);

  ASSERT_EQ(child.run(), SIGTRAP);
  child.resume();
  EXPECT_EQ(reached.events(for_ever), POLLIN);
  EXPECT_EQ(missed.events(), POLLIN);
  EXPECT_EQ(never.events(), 0);
}

TEST(descriptor, epoll_names_the_one_ring_with_news) {
  std::list<tracee> children;
  std::list<mapping> maps;
  const int epoll = epoll_create1(0);
  for (int count = 0; count < 8; ++count) {
    children.emplace_back(make_calls_twice).start(trace, 100);
    epoll_event wanted{EPOLLIN | EPOLLET, {.ptr = &maps.emplace_back(children.back(), 29)}};
    ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, maps.back().fd, &wanted), 0);
  }
  auto map = maps.begin();
  for (tracee& child : children) {
    for (const int runs : {1, 2}) {
      for (int run = 0; run < runs; ++run) ASSERT_EQ(child.run(), SIGTRAP);
      epoll_event news[2];
      ASSERT_EQ(epoll_wait(epoll, news, 2, for_ever), 1);
      EXPECT_EQ(news[0].data.ptr, &*map);
      ptrace_bts_notice notice{};
      EXPECT_EQ(map->read(notice), 16);
    }
    ++map;
  }
  close(epoll);
}

TEST(descriptor, says_once_that_the_thread_has_exited_and_keeps_its_records) {
  tracee child([] { make_calls(10); });
  child.start(trace | sched, 1000);
  const mapping map(child);
  ASSERT_EQ(child.run(), SIGTRAP);
  child.resume();
  EXPECT_EQ(map.events(for_ever), POLLIN | POLLHUP);  // Before it is reaped.
  EXPECT_EQ(child.wait(), exited(0));

  ptrace_bts_notice notice{};
  EXPECT_EQ(map.read(notice), 16);
  EXPECT_EQ(notice.status, unsigned{PTRACE_BTS_EXITED});
  EXPECT_EQ(map.events(), 0);
  EXPECT_EQ(map.read(notice), 0);
  entries records = map.held();
  EXPECT_EQ(records.back().qualifier, unsigned{PTRACE_BTS_TASK_DEPARTS});
  std::erase_if(records, [](const entry& record) { return record.qualifier != 1; });
  records.resize(29);
  EXPECT_EQ(records, calls_trace(10));
}

TEST(descriptor, shows_nothing_new_after_detach_even_if_tracing_starts_again) {
  tracee child([] {
    make_calls(10);
    while (true) asm volatile("");
  });
  child.start(trace, 100);
  const mapping map(child);
  ASSERT_EQ(child.run(), SIGTRAP);
  child.resume(0, PTRACE_DETACH);
  EXPECT_EQ(map.state->status, unsigned{PTRACE_BTS_DETACHED});
  const std::uint64_t version = map.state->version;

  ASSERT_EQ(child.request(PTRACE_ATTACH), 0);
  ASSERT_EQ(child.wait(), SIGSTOP);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
  child.start(trace | stop_when_full, 10);
  ASSERT_EQ(child.run(), full_signal);
  EXPECT_EQ(map.state->version, version);
  EXPECT_EQ(map.held(), calls_trace(10));
}

TEST(descriptor, is_frozen_by_a_resize_and_the_counters_move_on) {
  tracee child(make_calls_twice);
  child.start(trace, 100);
  const mapping before(child);
  ASSERT_EQ(child.run(), SIGTRAP);
  child.start(trace, 200);
  const mapping after(child);
  EXPECT_EQ(before.state->status, unsigned{PTRACE_BTS_RESIZED});
  EXPECT_EQ(after.counter(PTRACE_BTS_COUNTER_BRANCHES), 29U);
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_EQ(before.held(), calls_trace(10));
  EXPECT_GT(after.held().size(), 29U);
}

}  // namespace
}  // namespace bts::kernel_test
