// SPDX-License-Identifier: MIT
// Rings, waiting and notifications, under every source.
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <ranges>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

static_assert(std::ranges::random_access_range<history> && std::ranges::sized_range<history>);

constexpr thread_id first{0};

class sessions : public ::testing::TestWithParam<source_kind> {
 protected:
  static session start(const std::string& program, session_options options = {}) {
    options.source = GetParam();
    return must(session::launch({{labelled_program(program)}}, options));
  }
};

TEST_P(sessions, a_wrapped_ring_keeps_the_newest_and_counts_the_rest) {
  const auto at = symbols_of(labelled_program("long_loop"));
  session traced = start("long_loop", {.ring_records = 7});
  run_to_end(traced);
  const history records = traced.records(first);
  EXPECT_EQ(records.range(), (sequence_range{994, 1001}));
  EXPECT_EQ(records.begin().sequence(), 1000U);
  EXPECT_EQ(records[0].from(), at.at("last"));
  EXPECT_EQ(std::ranges::count(records, at.at("again"), &record::from), 6);
  EXPECT_EQ(records.last(2).range(), (sequence_range{999, 1001}));
  const thread_counters counted = must(traced.counters(first));
  EXPECT_EQ(counted.written, 1001U);
  EXPECT_EQ(counted.branches, 1001U);
  EXPECT_EQ(counted.lost, 994U);
  EXPECT_GT(counted.cpu_time_ns, 0U);
  EXPECT_GT(counted.context_switches, 0U);
}

TEST_P(sessions, a_history_is_bound_to_sequence_numbers) {
  const auto at = symbols_of(labelled_program("branch_forms"));
  session traced = start("branch_forms", {.ring_records = 8});
  run_to_breakpoint(traced, at.at("after_direct"));
  const history fetched_soon = traced.records(first);
  const history fetched_late = traced.records(first);
  run_to_breakpoint(traced, at.at("after_memory"));
  EXPECT_EQ(fetched_soon[0].to(), at.at("after_direct"));
  run_to_end(traced);
  EXPECT_EQ(fetched_late[0], record(gap{gap_reason::overwritten}));
}

TEST_P(sessions, a_running_thread_can_be_read_and_killed) {
  const auto at = symbols_of(labelled_program("long_loop"));
  session traced = start("long_loop");
  run_to_breakpoint(traced, at.at("top"));
  registers regs = must(traced.get_registers(traced.pid()));
  regs.rbx = 0;
  must(traced.set_registers(traced.pid(), regs));
  must(traced.resume(traced.pid()));
  EXPECT_EQ(traced.get_registers(traced.pid()).error().code, error_code::not_stopped);
  while (traced.records(first).size() < 100) must(traced.poll());
  const sequence_number seen = traced.records(first).range().total;

  must(traced.kill(traced.pid()));
  EXPECT_EQ(must(traced.wait()).wait_status, SIGKILL);
  const history records = traced.records(first);
  EXPECT_GE(records.range().total, seen);
  EXPECT_EQ(std::ranges::count(records, at.at("again"), &record::from), std::ssize(records));
}

TEST_P(sessions, schedule_records_alternate_and_keep_time) {
  session traced = start("trap_flag", {.schedule_records = true});
  run_to_breakpoint(traced, symbols_of(labelled_program("trap_flag")).at("done"));
  std::vector<schedule> changes;
  for (const record made : oldest_first(traced.records(first))) {
    if (const auto change = made.as_schedule()) changes.push_back(*change);
  }
  ASSERT_GE(changes.size(), 2U);
  for (std::size_t i = 0; i < changes.size(); ++i) EXPECT_EQ(changes[i].arrives, i % 2 == 0);
  EXPECT_TRUE(std::ranges::is_sorted(changes, {}, &schedule::time_ns));
  EXPECT_EQ(traced.records(first)[0].type(), record_type::departs);
}

TEST_P(sessions, a_sleep_shows_as_a_departure_and_an_arrival) {
  const auto at = symbols_of(labelled_program("sleeps"));
  session traced = start("sleeps", {.schedule_records = true});
  run_to_end(traced);
  const std::vector<record> records = oldest_first(traced.records(first));
  const auto before = std::ranges::find(records, at.at("before"), &record::from);
  const auto after = std::ranges::find(records, at.at("after"), &record::from);
  ASSERT_GE(after - before, 3);
  EXPECT_EQ(before[1].type(), record_type::departs);
  EXPECT_EQ(after[-1].type(), record_type::arrives);
  EXPECT_GE(after[-1].as_schedule()->time_ns - before[1].as_schedule()->time_ns, 10'000'000U);
}

TEST_P(sessions, the_descriptor_tells_of_stops_watermarks_and_ends) {
  session traced = start("long_loop", {.watermark = 100});
  EXPECT_EQ(traced.descriptor().error().code, error_code::invalid_argument);
  sigset_t child;
  sigset_t before;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child, &before);
  pollfd ready{must(traced.descriptor()), POLLIN, 0};
  must(traced.add_breakpoint(traced.pid(), symbols_of(labelled_program("long_loop")).at("done")));
  must(traced.resume_all());
  int watermarks = 0;
  int ends = 0;
  while (!traced.finished() && poll(&ready, 1, -1) == 1) {
    const auto stopped = must(traced.poll());
    for (const notification& news : traced.take_notifications()) ++(news.ended ? ends : watermarks);
    if (stopped) must(traced.resume_all());
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  EXPECT_GE(watermarks, 1);
  EXPECT_EQ(ends, 1);
  EXPECT_TRUE(traced.take_notifications().empty());
}

TEST_P(sessions, other_children_are_left_alone) {
  const pid_t stranger = fork();
  if (stranger == 0) _exit(9);
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, stranger, &info, WEXITED | WNOWAIT), 0);
  session traced = start("fork");
  EXPECT_FALSE(traced.owns(stranger));
  EXPECT_EQ(run_to_end(traced), 0);
  int status = 0;
  EXPECT_EQ(waitpid(stranger, &status, 0), stranger);
  EXPECT_EQ(status, W_EXITCODE(9, 0));
}

TEST_P(sessions, the_caller_can_do_the_waiting) {
  session traced = start("fork");
  must(traced.resume_all());
  std::vector<int> exits;
  while (!traced.finished()) {
    int status = 0;
    const pid_t tid = waitpid(-1, &status, __WALL);
    ASSERT_TRUE(traced.owns(tid));
    const auto stopped = must(traced.handle(tid, status));
    if (!stopped) continue;
    if (stopped->reason == stop_reason::exited) exits.push_back(WEXITSTATUS(stopped->wait_status));
    must(traced.resume_all());
  }
  EXPECT_EQ(exits, (std::vector{3, 4, 0}));
}

TEST_P(sessions, bad_requests_name_their_cause) {
  const auto missing = session::launch({{"/no/such/program"}}, {.source = GetParam()});
  EXPECT_EQ(missing.error().code, error_code::cannot_execute);
  EXPECT_EQ(missing.error().system_errno, ENOENT);
  EXPECT_EQ(session::launch({{"true"}}, {.ring_records = 0}).error().code,
            error_code::limit_exceeded);
  EXPECT_EQ(session::attach(0x7fffffff).error().code, error_code::not_found);
  const session traced = start("fork");
  EXPECT_EQ(session::attach(traced.pid()).error().code, error_code::busy);
}

INSTANTIATE_TEST_SUITE_P(sources, sessions, ::testing::ValuesIn(sources_under_test()),
                         source_label);

}  // namespace
}  // namespace bts::testing
