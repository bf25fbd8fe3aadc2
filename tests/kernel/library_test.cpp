// SPDX-License-Identifier: MIT
// libbts on top of the module: the typed requests, and each way in which a session reads a ring.
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include <bts/requests.hpp>

#include "sources/harness.hpp"
#include "tracee.hpp"

namespace bts::kernel_test {
namespace {

using bts::testing::collector;
using bts::testing::must;
using bts::testing::oldest_first;
using bts::testing::run_to_end;
using records = std::vector<record>;

records typed_calls_trace(std::uint64_t calls, std::size_t newest) {
  records typed;
  for (const entry& raw : calls_trace(calls)) typed.emplace_back(branch{raw.first, raw.second});
  return {typed.end() - static_cast<long>(newest), typed.end()};
}

template <typename T>
void expect_error(const result<T>& outcome, error_code code, const std::string& words) {
  ASSERT_FALSE(outcome);
  EXPECT_EQ(outcome.error().code, code);
  EXPECT_NE(outcome.error().text().find(words), std::string::npos) << outcome.error().text();
}

// The ring wraps, and is larger than a batch: it holds 2500 of 2999 records.
class typed_requests : public ::testing::Test {
 protected:
  void SetUp() override {
    must(ring.configure({.records = 2500}));
    ASSERT_EQ(child.run(), SIGTRAP);
  }

  tracee child{[] {
    make_calls(1000);
    make_calls(1000);
  }};
  const kernel_ring ring{child.pid()};
  const records held = typed_calls_trace(1000, 2500);
};

TEST_F(typed_requests, every_way_of_reading_gives_the_same_records) {
  EXPECT_EQ(must(ring.status()), (ring_config{.records = 2500, .source = source_kind::trap}));
  EXPECT_EQ(must(ring.size()), 2500U);
  EXPECT_EQ(must(ring.held()), (sequence_range{499, 2999}));
  EXPECT_EQ(must(ring.get(0)), held.back());
  EXPECT_EQ(must(ring.get(2499)), held.front());
  EXPECT_EQ(oldest_first(must(ring.records())), held);
  EXPECT_EQ(oldest_first(must(ring.open()).records()), held);

  records newest_first(3000);
  EXPECT_EQ(must(ring.read(~0ULL, newest_first)), (sequence_range{499, 2999}));
  EXPECT_TRUE(std::equal(held.rbegin(), held.rend(), newest_first.begin()));
  EXPECT_EQ(must(ring.read(400, newest_first)).size(), 0U);
  EXPECT_EQ(must(ring.drain()), held);
  EXPECT_EQ(must(ring.held()), (sequence_range{2999, 2999}));
}

TEST_F(typed_requests, what_was_overwritten_before_it_was_fetched_is_a_gap) {
  const history requested = must(ring.records());
  const history mapped = must(ring.open()).records();
  ASSERT_EQ(child.run(), SIGTRAP);
  records expected = held;
  std::fill_n(expected.begin(), must(ring.held()).oldest - 499, gap{gap_reason::overwritten});
  ASSERT_NE(expected, held);
  EXPECT_EQ(oldest_first(requested), expected);
  EXPECT_EQ(oldest_first(mapped), expected);
}

TEST_F(typed_requests, a_mapping_outlives_the_ring_and_says_so_once) {
  const mapped_ring mapped = must(ring.open());
  EXPECT_EQ(mapped.take_notice(), std::nullopt);
  must(ring.release());
  EXPECT_EQ(mapped.take_notice(), ring_status::detached);
  EXPECT_EQ(mapped.take_notice(), std::nullopt);
  EXPECT_EQ(mapped.state().lost, 499U);
  EXPECT_EQ(mapped.state().branches, 2999U);
  EXPECT_EQ(oldest_first(mapped.records()), held);
  EXPECT_EQ(mapped.slots()[2998 % 2500].branch.from, held.back().from());
}

TEST_F(typed_requests, the_stop_for_room_can_be_told) {
  EXPECT_FALSE(ring.stopped_for_room());
  must(ring.configure({.records = 2500, .stop_signal = SIGTRAP}));
  ASSERT_EQ(child.run(), SIGTRAP);
  EXPECT_TRUE(ring.stopped_for_room());
}

TEST_F(typed_requests, errors_name_their_cause) {
  using enum error_code;
  expect_error(ring.get(2500), invalid_argument, "2500");
  expect_error(ring.open(2501), invalid_argument, "2501");
  expect_error(ring.configure({.records = 0}), invalid_argument, "one record");
  expect_error(ring.configure({.records = 1 << 20}), limit_exceeded, "kernel.bts_max_size");
  expect_error(ring.configure({.records = 1ULL << 61}), limit_exceeded, "4 GiB");
  expect_error(ring.configure({.stop_signal = SIGKILL}), invalid_argument, "signal 9");
  expect_error(ring.configure({.source = source_kind::step}), invalid_argument, "step");
  expect_error(ring.configure({.source = source_kind::hardware}), unsupported, "Branch Trace");
  expect_error(kernel_ring(getpid()).size(), not_stopped, "ptrace stop");
  must(ring.release());
  expect_error(ring.size(), not_found, "no ring");
}

session launch_loop(session_options options, std::uint64_t branches) {
  options.source = source_kind::trap;
  session traced = must(session::launch({{BTS_BRANCH_LOOP}}, std::move(options)));
  registers values = must(traced.get_registers(traced.pid()));
  values.rbx = branches;
  must(traced.set_registers(traced.pid(), values));
  return traced;
}

void expect_whole_loop(session& traced, std::uint64_t branches, std::uint64_t capacity) {
  EXPECT_EQ(run_to_end(traced), 0);
  const thread_id thread = traced.threads().front().id;
  const history kept = traced.records(thread);
  EXPECT_EQ(kept.range(), (sequence_range{branches - std::min(branches, capacity), branches}));
  EXPECT_TRUE(std::all_of(kept.begin(), kept.end(), std::mem_fn(&record::is_branch)));
  const thread_counters counted = must(traced.counters(thread));
  EXPECT_EQ(counted.branches, branches);
  EXPECT_EQ(counted.lost, kept.range().oldest);
  EXPECT_GT(counted.cpu_time_ns, 0U);
}

TEST(module_source, an_ended_thread_keeps_its_records_but_no_ring) {
  session traced = launch_loop({.ring_records = 100}, 3000);
  expect_whole_loop(traced, 3000, 100);
  EXPECT_TRUE(module_becomes_idle());
}

TEST(module_source, a_history_may_exceed_the_sysctl) {
  session traced = launch_loop({.ring_records = 1 << 24}, 40'000);
  expect_whole_loop(traced, 40'000, 1 << 24);
}

// Stays root, since an ordinary user may be unable to reach the build.
void drop_to_locking(std::uint64_t bytes) {
  const rlimit locked{bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &locked), 0);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2];
  ASSERT_EQ(syscall(SYS_capget, &header, sets), 0);
  sets[0].effective &= ~(1U << CAP_IPC_LOCK);
  ASSERT_EQ(syscall(SYS_capset, &header, sets), 0);
}

TEST(module_source, a_history_may_exceed_what_the_user_can_lock) {
  in_child([] {
    drop_to_locking(64 << 10);
    collector all;
    session traced = launch_loop({.ring_records = 4000, .sink = &all}, 5000);
    expect_whole_loop(traced, 5000, 4000);
    EXPECT_EQ(all.records.begin()->second.size(), 5000U);
    session unsunk = launch_loop({.ring_records = 4000}, 5000);
    expect_whole_loop(unsunk, 5000, 4000);
  });
}

TEST(module_source, large_rings_leave_room_for_many_more) {
  in_child([] {
    drop_to_locking(8 << 20);
    std::vector<session> held;
    held.reserve(30);
    for (int count = 0; count < 30; ++count) held.push_back(launch_loop({}, 10));
    expect_whole_loop(held.back(), 10, 65536);
  });
}

TEST(module_source, no_memory_to_lock_is_an_error_with_a_remedy) {
  in_child([] {
    drop_to_locking(0);
    expect_error(session::launch({{"/bin/true"}}, {.source = source_kind::trap}),
                 error_code::limit_exceeded, "ulimit -l");
  });
}

// A filter stands in for a full descriptor table, which would stop the launch too.
void refuse_open_request() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PTRACE_BTS_OPEN, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EMFILE),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(filter), filter};
  ASSERT_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), 0);
}

TEST(module_source, without_a_mapping_it_reads_by_request) {
  in_child([] {
    refuse_open_request();
    session traced = launch_loop({.ring_records = 4000}, 3000);
    EXPECT_EQ(read_file("/proc/self/maps").find("[ptrace_bts]"), std::string::npos);
    expect_whole_loop(traced, 3000, 4000);

    session wrapped = launch_loop({.ring_records = 100}, 3000);
    expect_whole_loop(wrapped, 3000, 100);
  });
}

TEST(module_source, a_running_thread_can_be_read_and_reaches_its_watermark_without_stopping) {
  in_child([] {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, nullptr);
    session traced = launch_loop({.ring_records = 500'000, .watermark = 500}, ~0ULL);
    pollfd news{must(traced.descriptor()), POLLIN, 0};
    must(traced.resume_all());
    for (std::uint64_t reached = 1; reached <= 3; ++reached) {
      while (traced.take_notifications().empty()) {
        ASSERT_EQ(poll(&news, 1, -1), 1);
        ASSERT_FALSE(must(traced.poll()));
      }
      const history so_far = traced.records(traced.threads().front().id);
      EXPECT_GE(so_far.range().total, reached * 500);
      EXPECT_TRUE(so_far[0].is_branch());
    }
  });
}

}  // namespace
}  // namespace bts::kernel_test
