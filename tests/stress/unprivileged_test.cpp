// SPDX-License-Identifier: MIT
// What a user without privilege can't get from the module. Starts as root, with the module loaded.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <list>
#include <string>

#include <gtest/gtest.h>

#include "kernel/tracee.hpp"

namespace bts::kernel_test {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t memory_limit = 32 * page;
constexpr std::uint32_t any_source = alloc | PTRACE_BTS_O_TRACE;
// More than a quarter of the limit, and less than a third.
constexpr std::uint32_t big_ring = 9 * page / record_size;

void as_unprivileged_user(const std::function<void()>& body) {
  in_child([&] {
    become_user(memory_limit);
    body();
  });
}

void just_stop() {
  breakpoint();
}

void make_branches() {
  make_calls(50);
}

// No test is charged for the rings of the one before.
class unprivileged : public ::testing::Test {
  void SetUp() override { ASSERT_TRUE(module_becomes_idle()); }
};

// A descriptor of a ring whose thread has gone, or minus errno.
int orphaned_ring(std::uint32_t records) {
  const tracee child(just_stop);
  const long result = child.configure(any_source, records);
  return static_cast<int>(result < 0 ? result : child.request(PTRACE_BTS_OPEN));
}

// The thread's own hold on a ring is dropped a moment after its death.
bool can_allocate_soon(std::uint32_t records) {
  const tracee child(just_stop);
  for (int attempt = 0; attempt < 3000; ++attempt) {
    if (child.configure(any_source, records) > 0) return true;
    usleep(10'000);
  }
  return false;
}

TEST_F(unprivileged, many_threads_share_one_limit) {
  for (const std::uint32_t records : {1U, big_ring}) {
    as_unprivileged_user([&] {
      const std::size_t pages_each = (records * record_size + page - 1) / page;
      std::list<tracee> children;
      std::size_t rings = 0;
      long result = 0;
      while (result >= 0 && rings <= memory_limit / page) {
        result = children.emplace_back(just_stop).configure(any_source, records);
        rings += result > 0;
      }
      EXPECT_EQ(result, -ENOMEM);
      EXPECT_EQ(rings, memory_limit / page / (pages_each + 1));  // Each has a state page too.
    });
  }
}

TEST_F(unprivileged, a_held_descriptor_stays_charged_until_it_is_closed) {
  as_unprivileged_user([] {
    const int held[] = {orphaned_ring(big_ring), orphaned_ring(big_ring), orphaned_ring(big_ring)};
    for (const int descriptor : held) ASSERT_GE(descriptor, 0);
    EXPECT_EQ(orphaned_ring(big_ring), -ENOMEM);
    close(held[0]);
    EXPECT_TRUE(can_allocate_soon(big_ring));
  });
}

TEST_F(unprivileged, a_mapping_stays_charged_after_its_descriptor_is_closed) {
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

TEST_F(unprivileged, resizing_does_not_release_a_ring_that_is_held) {
  as_unprivileged_user([] {
    const tracee child(just_stop);
    for (std::uint32_t i = 0; i < 3; ++i) {
      child.start(any_source, big_ring - i);
      ASSERT_GE(child.request(PTRACE_BTS_OPEN), 0);
    }
    EXPECT_EQ(child.configure(any_source, big_ring - 3), -ENOMEM);
  });
}

// A new address space, from fork or exec, starts with no locked memory of its own.
TEST_F(unprivileged, descriptors_carried_into_a_new_process_still_count) {
  as_unprivileged_user([] {
    for (int i = 0; i < 3; ++i) ASSERT_GE(orphaned_ring(big_ring), 0);
    const pid_t heir = fork();
    if (heir == 0) _exit(-orphaned_ring(big_ring));
    int status = 0;
    waitpid(heir, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), ENOMEM);
  });
}

TEST_F(unprivileged, cannot_raise_the_sysctl) {
  as_unprivileged_user([] {
    EXPECT_EQ(open("/proc/sys/kernel/bts_max_size", O_WRONLY), -1);
    EXPECT_EQ(errno, EACCES);
  });
}

TEST_F(unprivileged, cannot_reach_a_thread_that_it_does_not_trace) {
  tracee roots(make_branches);
  roots.start(any_source, 1000);
  ASSERT_EQ(roots.run(), SIGTRAP);
  const long held = roots.request(PTRACE_BTS_SIZE);
  ASSERT_GE(held, 100);

  as_unprivileged_user([&] {
    EXPECT_EQ(ptrace(PTRACE_SEIZE, 1, 0, 0), -1);
    for (const pid_t target : {roots.pid(), getppid(), getpid(), 1}) {
      for (int request = PTRACE_BTS_CONFIG; request <= PTRACE_BTS_OPEN; ++request) {
        std::vector<char> buffer(1000 * record_size);
        EXPECT_EQ(syscall(SYS_ptrace, request, target, buffer.data(), buffer.size()), -1);
        EXPECT_EQ(errno, ESRCH) << request;
        EXPECT_EQ(buffer, std::vector<char>(buffer.size()));
      }
    }
  });
  EXPECT_EQ(roots.request(PTRACE_BTS_SIZE), held);
}

void expect_frozen_at_detach(std::uint32_t source) {
  constexpr std::size_t mapped_size = 4 * page;
  tracee child([] {
    make_branches();
    for (;;) {
      for (int i = 0; i < 200; ++i) asm volatile("");
      raise(SIGSTOP);
    }
  });
  child.start(any_source | source | sched, 500);
  const int descriptor = static_cast<int>(child.request(PTRACE_BTS_OPEN));
  const auto* mapping =
      static_cast<const char*>(mmap(nullptr, mapped_size, PROT_READ, MAP_SHARED, descriptor, 0));
  ASSERT_NE(mapping, MAP_FAILED);
  ASSERT_EQ(child.run(), SIGTRAP);
  ASSERT_EQ(ptrace(PTRACE_DETACH, child.pid(), 0, 0), 0);
  const std::string at_detach(mapping, mapped_size);
  const auto* state = reinterpret_cast<const ptrace_bts_state*>(mapping);
  EXPECT_GE(state->written, 100U);
  EXPECT_EQ(state->status, PTRACE_BTS_DETACHED);

  ASSERT_EQ(waitpid(child.pid(), nullptr, WUNTRACED), child.pid());
  EXPECT_TRUE(std::string(mapping, mapped_size) == at_detach) << "changed while untraced";

  ASSERT_EQ(ptrace(PTRACE_SEIZE, child.pid(), 0, 0), 0);
  ASSERT_EQ(child.wait(), SIGSTOP);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
  child.start(any_source | source | sched, 500);
  ASSERT_EQ(child.run(), SIGSTOP);
  EXPECT_GE(child.request(PTRACE_BTS_SIZE), 100);
  EXPECT_TRUE(std::string(mapping, mapped_size) == at_detach) << "changed under a new tracer";
}

TEST_F(unprivileged, an_old_descriptor_shows_nothing_new_after_detach) {
  for (const std::uint32_t source : {PTRACE_BTS_O_TRAP, PTRACE_BTS_O_HARDWARE}) {
    SCOPED_TRACE(source);
    as_unprivileged_user([&] { expect_frozen_at_detach(source); });
  }
}

}  // namespace
}  // namespace bts::kernel_test
