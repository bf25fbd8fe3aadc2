// SPDX-License-Identifier: MIT
// What a user without privilege can't get from the module. Starts as root, with the module loaded.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstring>
#include <list>
#include <string>

#include <gtest/gtest.h>

#include "hardware/stopped_child.hpp"

namespace bts::testing {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t memory_limit = 32 * page;
constexpr std::size_t record_size = sizeof(ptrace_bts_record);
// More than a quarter of the limit, and less than a third.
constexpr std::uint32_t big_ring = 9 * page / record_size;

// Each call is a new user, so that no test waits for another's memory to be released.
template <class function>
void as_unprivileged_user(function body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{memory_limit, memory_limit};
    const uid_t user = 100'000 + getpid();
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || setgid(user) != 0 || setuid(user) != 0) _exit(2);
    prctl(PR_SET_DUMPABLE, 1);
    body();
    std::fflush(stdout);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void do_nothing() {}

void make_branches() {
  for (int i = 0; i < 100; ++i) asm volatile("");
}

// A descriptor of a ring whose thread has gone, or minus errno.
int orphaned_ring(std::uint32_t records) {
  const stopped_child child(do_nothing);
  const long refusal = configure(child.pid(), records, 0);
  return static_cast<int>(refusal != 0 ? refusal : bts_request(PTRACE_BTS_OPEN, child.pid()));
}

// The thread's own hold on a ring is dropped a moment after its death.
bool can_allocate_soon(std::uint32_t records) {
  const stopped_child child(do_nothing);
  for (int attempt = 0; attempt < 3000; ++attempt) {
    if (configure(child.pid(), records, 0) == 0) return true;
    usleep(10'000);
  }
  return false;
}

TEST(unprivileged, many_threads_share_one_limit) {
  for (const std::uint32_t records : {1U, big_ring}) {
    as_unprivileged_user([&] {
      const std::size_t pages_each = (records * record_size + page - 1) / page;
      std::list<stopped_child> children;
      std::size_t rings = 0;
      long result = 0;
      while (result == 0 && rings <= memory_limit / page) {
        result = configure(children.emplace_back(do_nothing).pid(), records, 0);
        rings += result == 0;
      }
      EXPECT_EQ(result, -ENOMEM);
      EXPECT_EQ(rings, memory_limit / page / (pages_each + 1));  // Each has a state page too.
    });
  }
}

TEST(unprivileged, a_held_descriptor_stays_charged_until_it_is_closed) {
  as_unprivileged_user([] {
    const int held[] = {orphaned_ring(big_ring), orphaned_ring(big_ring), orphaned_ring(big_ring)};
    for (const int descriptor : held) ASSERT_GE(descriptor, 0);
    EXPECT_EQ(orphaned_ring(big_ring), -ENOMEM);
    close(held[0]);
    EXPECT_TRUE(can_allocate_soon(big_ring));
  });
}

TEST(unprivileged, a_mapping_stays_charged_after_its_descriptor_is_closed) {
  as_unprivileged_user([] {
    void* mapping = nullptr;
    for (int i = 0; i < 3; ++i) {
      const int descriptor = orphaned_ring(big_ring);
      mapping = mmap(nullptr, page, PROT_READ, MAP_SHARED, descriptor, 0);
      ASSERT_NE(mapping, MAP_FAILED);
      close(descriptor);
    }
    EXPECT_EQ(orphaned_ring(big_ring), -ENOMEM);
    munmap(mapping, page);
    EXPECT_TRUE(can_allocate_soon(big_ring));
  });
}

TEST(unprivileged, resizing_does_not_release_a_ring_that_is_held) {
  as_unprivileged_user([] {
    const stopped_child child(do_nothing);
    for (std::uint32_t i = 0; i < 3; ++i) {
      ASSERT_EQ(configure(child.pid(), big_ring - i, 0), 0);
      ASSERT_GE(bts_request(PTRACE_BTS_OPEN, child.pid()), 0);
    }
    EXPECT_EQ(configure(child.pid(), big_ring - 3, 0), -ENOMEM);
  });
}

// A new address space, from fork or exec, starts with no locked memory of its own.
TEST(unprivileged, descriptors_carried_into_a_new_process_still_count) {
  as_unprivileged_user([] {
    for (int i = 0; i < 3; ++i) ASSERT_GE(orphaned_ring(big_ring), 0);
    const pid_t heir = fork();
    if (heir == 0) _exit(-orphaned_ring(big_ring));
    int status = 0;
    waitpid(heir, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), ENOMEM);
  });
}

TEST(unprivileged, cannot_raise_the_sysctl) {
  as_unprivileged_user([] {
    EXPECT_EQ(open("/proc/sys/kernel/bts_max_size", O_WRONLY), -1);
    EXPECT_EQ(errno, EACCES);
  });
}

TEST(unprivileged, cannot_reach_a_thread_that_it_does_not_trace) {
  stopped_child roots(make_branches);
  ASSERT_EQ(configure(roots.pid(), 1000, 0), 0);
  ASSERT_EQ(roots.resume(), SIGTRAP);
  const long held = bts_request(PTRACE_BTS_SIZE, roots.pid());
  ASSERT_GE(held, 100);

  as_unprivileged_user([&] {
    EXPECT_EQ(ptrace(PTRACE_SEIZE, 1, 0, 0), -1);
    for (const pid_t target : {roots.pid(), getppid(), getpid(), 1}) {
      for (int request = PTRACE_BTS_CONFIG; request <= PTRACE_BTS_OPEN; ++request) {
        std::vector<char> buffer(1000 * record_size);
        EXPECT_EQ(bts_request(request, target, buffer.data(), buffer.size()), -ESRCH) << request;
        EXPECT_EQ(buffer, std::vector<char>(buffer.size()));
      }
    }
  });
  EXPECT_EQ(bts_request(PTRACE_BTS_SIZE, roots.pid()), held);
}

void expect_frozen_at_detach(std::uint32_t source) {
  constexpr std::size_t mapped_size = 4 * page;
  stopped_child child([] {
    make_branches();
    stop_here();
    for (;;) {
      make_branches();
      raise(SIGSTOP);
    }
  });
  ASSERT_EQ(configure(child.pid(), 500, source | PTRACE_BTS_O_SCHED), 0);
  const int descriptor = static_cast<int>(bts_request(PTRACE_BTS_OPEN, child.pid()));
  const auto* mapping =
      static_cast<const char*>(mmap(nullptr, mapped_size, PROT_READ, MAP_SHARED, descriptor, 0));
  ASSERT_NE(mapping, MAP_FAILED);
  ASSERT_EQ(child.resume(), SIGTRAP);
  ASSERT_EQ(ptrace(PTRACE_DETACH, child.pid(), 0, 0), 0);
  const std::string at_detach(mapping, mapped_size);
  const auto* state = reinterpret_cast<const ptrace_bts_state*>(mapping);
  EXPECT_GE(state->written, 100U);
  EXPECT_EQ(state->status, PTRACE_BTS_DETACHED);

  ASSERT_EQ(child.wait_for_stop(), SIGSTOP);
  EXPECT_TRUE(std::string(mapping, mapped_size) == at_detach) << "changed while untraced";

  ASSERT_EQ(ptrace(PTRACE_SEIZE, child.pid(), 0, 0), 0);
  ASSERT_EQ(child.wait_for_stop(), SIGSTOP);
  EXPECT_EQ(bts_request(PTRACE_BTS_SIZE, child.pid()), -ESRCH);
  ASSERT_EQ(configure(child.pid(), 500, source | PTRACE_BTS_O_SCHED), 0);
  ASSERT_EQ(child.resume(), SIGSTOP);
  EXPECT_GE(bts_request(PTRACE_BTS_SIZE, child.pid()), 100);
  EXPECT_TRUE(std::string(mapping, mapped_size) == at_detach) << "changed under a new tracer";
}

TEST(unprivileged, an_old_descriptor_shows_nothing_new_after_detach) {
  for (const std::uint32_t source : {PTRACE_BTS_O_TRAP, PTRACE_BTS_O_HARDWARE}) {
    SCOPED_TRACE(source);
    as_unprivileged_user([&] { expect_frozen_at_detach(source); });
  }
}

}  // namespace
}  // namespace bts::testing
