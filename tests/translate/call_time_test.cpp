// SPDX-License-Identifier: MIT
// A mark at every call and return, made by translated code.
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "sources/timed_run.hpp"

namespace bts::testing {
namespace {

session run_with_timed_calls(const command& program, session_options options = {}) {
  options.source = source_kind::translate;
  session traced = must(session::launch(program, options, time_detail::calls));
  EXPECT_EQ(run_to_end(traced), 0);
  return traced;
}

// The subject has made `count` calls before each of three readings of the clock.
void expect_calls_between_readings(const trace& source, long count) {
  const thread_times times = times_of(source, {});
  const auto told = calls_numbered(times, SYS_getppid).at(0).arguments;
  const history records = source.records({});
  long later_calls = 0;
  for (auto each = records.begin(); each != records.end(); ++each) {
    if (each->to() != told[3]) continue;
    const long next_reading = 2 - later_calls++ / count;
    const moment when = times.time_of(each.sequence());
    ASSERT_LE(when.earliest_ns, told[next_reading]) << each.sequence();
    ASSERT_GE(when.latest_ns, next_reading > 0 ? told[next_reading - 1] : 0) << each.sequence();
  }
  EXPECT_GT(later_calls, count);
}

TEST(timed_calls, agree_with_the_clock_in_a_ring_of_any_size) {
  for (const std::uint64_t ring_records : {1000, 65536, 300'000}) {
    SCOPED_TRACE(ring_records);
    const auto count = static_cast<long>(ring_records / 5);
    const session traced =
        run_with_timed_calls(timed_subject("call", count), {.ring_records = ring_records});
    expect_sound_times(traced, {});
    expect_timed_calls(traced, {});
    expect_calls_between_readings(traced, count);
  }
}

TEST(timed_calls, last_as_long_as_their_records_through_many_laps) {
  const session traced = run_with_timed_calls(timed_subject("call", 3'000'000));
  expect_timed_calls(traced, {});
  EXPECT_LT(times_of(traced, {}).marks().size(), 65536U);
}

TEST(timed_calls, all_reach_a_file_that_is_the_sink) {
  scratch_trace file;
  run_with_timed_calls(timed_subject("call", 50'000), {.sink = &file.writer});
  const trace_file saved = file.finish();
  expect_sound_times(saved, {});
  expect_timed_calls(saved, {});
  expect_calls_between_readings(saved, 50'000);
}

TEST(timed_calls, change_nothing_for_the_program_wherever_it_is_interrupted) {
  const std::vector<std::string> subjects[] = {
      {subject_program("gated_calls"), "3000", "interrupted"},
      {subject_program("fast_timer")},
      {subject_program("changing_code")},
      {subject_program("forks")},
      {subject_program("busy_handlers")},
      {subject_program("restartable")},
      timed_subject("no_counter", 5).arguments};
  for (const std::vector<std::string>& words : subjects) {
    SCOPED_TRACE(words[0]);
    const session traced = run_with_timed_calls({words});
    expect_whole_trace(traced);
    for (const thread_info& thread : traced.threads()) expect_timed_calls(traced, thread.id);
  }
}

}  // namespace
}  // namespace bts::testing
