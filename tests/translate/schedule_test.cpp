// SPDX-License-Identifier: MIT
// Schedule records of system calls that cost no stop.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

constexpr std::uint64_t nap_count = 1600;  // The gate logs fewer than that between two stops.
constexpr std::uint64_t calls_per_nap = 21;

session start_naps(std::uint64_t count, session_options options) {
  options.ring_records = 1 << 20;
  return must(session::launch(
      {{subject_program("naps"), std::to_string(count)}, std::vector<std::string>{}, fix_addresses},
      options));
}

// Checks that the records alternate and keep time, and that each nap that has any has them in its
// place. Returns how many of those lasted as long as the nap should.
std::uint64_t count_naps(const session& traced, const std::vector<record>& records) {
  const auto symbols = symbols_of(subject_program("naps"));
  const std::uint64_t entry = std::get<thread_started>(traced.events(thread_id{0})[0].what).pc;
  const std::uint64_t nap = entry - symbols.at("_start") + symbols.at("nap");
  std::uint64_t naps = 0;
  schedule last;
  std::uint64_t line = 0;
  for (const record& made : records) {
    if (made.is_branch()) line = made.to();
    const auto change = made.as_schedule();
    if (!change) continue;
    EXPECT_NE(change->arrives, last.arrives);
    EXPECT_GE(change->time_ns, last.time_ns);
    if (change->arrives && change->exact_place && line == nap &&
        change->time_ns - last.time_ns > 50'000) {
      ++naps;
      line = 0;
    }
    last = *change;
  }
  return naps;
}

// Returns how many schedule records there were.
std::uint64_t expect_naps_without_stops(std::uint64_t most_stops) {
  std::uint64_t changes = 0;
  const std::uint64_t stops = stops_during([&] {
    session traced =
        start_naps(nap_count, {.source = source_kind::translate, .schedule_records = true});
    EXPECT_EQ(run_to_end(traced), 0);
    expect_whole_trace(traced);
    const std::vector<record> records = oldest_first(traced.records(thread_id{0}));
    // A thread that is held up on its way to sleep may find the time over.
    EXPECT_GT(count_naps(traced, records), nap_count * 3 / 4);
    const auto branches = std::ranges::count_if(records, &record::is_branch);
    EXPECT_EQ(must(traced.counters(thread_id{0})).branches, branches);
    changes = records.size() - branches;
  });
  EXPECT_LT(stops, nap_count + most_stops);
  return changes;
}

TEST(schedule_records, mark_each_sleep_in_its_place_without_a_stop) {
  expect_naps_without_stops(1500);
}

TEST(schedule_records, mark_each_call_where_perf_is_not_permitted) {
  std::thread([] {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
                           BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES),
                           BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(rules), rules};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    const std::uint64_t calls = expect_naps_without_stops(1500) / 2;
    EXPECT_GE(calls, nap_count * calls_per_nap);
    EXPECT_LT(calls, nap_count * calls_per_nap + 100);
  }).join();
}

TEST(schedule_records, leave_the_branches_of_step_and_reach_the_sink) {
  session stepped = start_naps(20, {.source = source_kind::step});
  ASSERT_EQ(run_to_end(stepped), 0);
  collector sink;
  session traced =
      start_naps(20, {.source = source_kind::translate, .schedule_records = true, .sink = &sink});
  ASSERT_EQ(run_to_end(traced), 0);
  std::vector<record>& records = sink.records[thread_id{0}];
  EXPECT_GT(count_naps(traced, records), 0U);
  std::erase_if(records, [](const record& made) { return made.as_schedule().has_value(); });
  EXPECT_EQ(first_difference(records, oldest_first(stepped.records(thread_id{0}))), "");
}

}  // namespace
}  // namespace bts::testing
