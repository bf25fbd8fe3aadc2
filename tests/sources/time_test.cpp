// SPDX-License-Identifier: MIT
// Marks and timed system calls, against the program's own readings of the clock.
#include <sys/wait.h>
#include <unistd.h>

#include <gmock/gmock.h>

#include <bts/evidence.hpp>

#include "sources/timed_run.hpp"
#include "support/monotonic.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

class timing : public ::testing::TestWithParam<source_kind> {
 protected:
  static session run(const command& program, session_options options = {}) {
    options.source = GetParam();
    session traced = must(session::launch(program, options));
    EXPECT_EQ(run_to_end(traced), 0);
    return traced;
  }

  // Returns once the `wait` subject is asleep in its read, and has been for a while.
  static void serve_until_asleep(session& traced) {
    for (int rounds_asleep = 0; rounds_asleep < 20; usleep(1000)) {
      ASSERT_FALSE(must(traced.poll()));
      rounds_asleep = scheduler_state(traced.pid()) == 'S' ? rounds_asleep + 1 : 0;
    }
  }

  // The subject read the clock before each of its calls.
  static void expect_told_times(const trace& source, thread_id thread, std::size_t count) {
    expect_sound_times(source, thread);
    const thread_times times = times_of(source, thread);
    const std::vector<timed_syscall> calls = calls_numbered(times, SYS_getppid);
    ASSERT_EQ(calls.size(), count);
    for (std::size_t round = 0; round < count; ++round) {
      const timed_syscall& call = calls[round];
      const std::uint64_t before_ns = call.arguments[0];
      ASSERT_THAT(call.arguments, ::testing::ElementsAre(before_ns, round, 3, 4, 5, 6));
      ASSERT_GT(call.result, 0);
      ASSERT_LE(call.start_ns, call.end_ns);
      ASSERT_GE(times.time_of(call.sequence - 1).latest_ns, before_ns) << round;
      if (round > 0) {
        ASSERT_LE(calls[round - 1].end_ns, before_ns) << round;
      }
    }
  }
};

TEST_P(timing, agrees_with_the_clock_in_every_thread_and_process) {
  const std::uint64_t before_ns = monotonic_ns();
  const session traced = run(timed_subject("tell_everywhere", 20));
  ASSERT_EQ(traced.threads().size(), 3U);
  for (const thread_info& thread : traced.threads()) {
    expect_told_times(traced, thread.id, 20);
    const thread_times times = times_of(traced, thread.id);
    EXPECT_GE(times.begin_ns(), before_ns);
    EXPECT_LE(times.end_ns(), monotonic_ns());
    EXPECT_THAT(times.unfinished_call().value().number, ::testing::AnyOf(SYS_exit, SYS_exit_group));
  }
}

TEST_P(timing, tells_waiting_from_running_and_ends_a_call_at_its_signal) {
  for (const bool schedule_records : {false, true}) {
    const session traced = run(timed_subject("alarm"), {.schedule_records = schedule_records});
    expect_sound_times(traced, {});
    const thread_times times = times_of(traced, {});
    const timed_syscall paused = calls_numbered(times, SYS_pause).at(0);
    EXPECT_TRUE(paused.has_returned);
    EXPECT_EQ(paused.result, -514);
    EXPECT_GE(paused.end_ns, calls_numbered(times, SYS_setitimer).at(0).start_ns + 20'000'000);
    const time_spent spent =
        times.spent_until(paused.sequence) - times.spent_until(paused.sequence - 1);
    EXPECT_GE(spent.system_call_ns, paused.end_ns - paused.start_ns);
    for (const event& happened : traced.events({})) {
      if (!std::holds_alternative<signal_delivered>(happened.what) ||
          happened.sequence < paused.sequence)
        continue;
      EXPECT_GE(times.time_of_event(happened.sequence).ns, paused.end_ns);
    }
  }
}

TEST_P(timing, survives_a_wrap_as_the_records_do) {
  const long rounds = GetParam() == source_kind::translate ? 20'000 : 150;
  const session traced = run(timed_subject("tell", rounds), {.ring_records = 500});
  scratch_trace file;
  file.writer.save(traced);
  const trace_file saved = file.finish();
  expect_sound_times(saved, {});
  const sequence_range held = saved.records({}).range();
  ASSERT_GT(held.oldest, 0U);
  EXPECT_EQ(times_of(saved, {}).marks({0, held.oldest}).size(), 1U);
  const std::vector<timed_syscall> calls = calls_numbered(times_of(saved, {}), SYS_getppid);
  ASSERT_GT(calls.size(), 2U);
  EXPECT_EQ(calls.back().arguments[1] - calls.front().arguments[1] + 1, calls.size());
  EXPECT_GE(calls.front().sequence, held.oldest);
  EXPECT_LT(calls.front().sequence, held.oldest + 50);
}

TEST_P(timing, reaches_a_file_that_is_the_sink_whole) {
  const long rounds = GetParam() == source_kind::translate ? 30'000 : 50;
  scratch_trace file;
  const session traced =
      run(timed_subject("tell", rounds), {.ring_records = 10, .sink = &file.writer});
  file.writer.save_evidence(traced, {});
  expect_told_times(file.finish(), {}, rounds);
}

TEST_P(timing, lasts_for_the_records_that_led_to_a_fault) {
  const session traced = run(timed_subject("fault", 150), {.ring_records = 100});
  scratch_trace file;
  file.writer.save(traced);
  const trace_file saved = file.finish();
  const auto fault = handled_faults(saved, {}).at(0);
  ASSERT_LT(fault->sequence, saved.records({}).range().oldest);
  const auto then = trace_at_fault(saved, *fault);
  expect_sound_times(*then, {});
  EXPECT_EQ(calls_numbered(times_of(*then, {}), SYS_getppid).size(), 1U);
}

TEST_P(timing, knows_the_call_in_progress_from_attaching_to_leaving) {
  running_subject waiter("timed", "wait");
  while (scheduler_state(waiter.pid()) != 'S') usleep(1000);
  scratch_trace file;
  session traced =
      must(session::attach(waiter.pid(), {.source = GetParam(), .sink = &file.writer}));
  must(traced.resume_all());
  serve_until_asleep(traced);
  traced.checkpoint();
  const timed_syscall earliest = times_of(traced, {}).unfinished_call().value();
  EXPECT_EQ(earliest.number, SYS_read);
  EXPECT_EQ(earliest.arguments[2], 1U);
  EXPECT_GT(earliest.end_ns - earliest.start_ns, 15'000'000U);

  // A stop makes the kernel start the call again, which is not for the user to notice.
  must(traced.interrupt(waiter.pid()));
  must(traced.resume(must(traced.wait()).tid));
  serve_until_asleep(traced);
  must(traced.detach());
  const thread_times saved = times_of(file.finish(), {});
  ASSERT_EQ(saved.system_calls().size(), 1U);
  EXPECT_EQ(saved.unfinished_call().value().start_ns, earliest.start_ns);
  EXPECT_GT(saved.unfinished_call().value().end_ns, earliest.end_ns + 15'000'000);
  waiter.close_input();
  waitpid(waiter.pid(), nullptr, 0);
}

TEST_P(timing, needs_no_time_stamp_counter_of_the_program) {
  const session traced = run(timed_subject("no_counter", 10));
  EXPECT_EQ(calls_numbered(times_of(traced, {}), SYS_getppid).size(), 10U);
  expect_whole_trace(traced);
}

TEST_P(timing, marks_every_call_and_return_if_asked_or_says_that_it_cannot) {
  auto traced = session::launch(timed_subject("tell_everywhere", 5), {.source = GetParam()},
                                time_detail::calls);
  if (GetParam() == source_kind::trap || GetParam() == source_kind::hardware) {
    ASSERT_FALSE(traced);
    EXPECT_THAT(traced.error().message, ::testing::HasSubstr("can't time each call"));
    return;
  }
  session timed = must(std::move(traced));
  ASSERT_EQ(run_to_end(timed), 0);
  for (const thread_info& thread : timed.threads()) {
    expect_told_times(timed, thread.id, 5);
    expect_timed_calls(timed, thread.id);
  }
}

INSTANTIATE_TEST_SUITE_P(sources, timing, ::testing::ValuesIn(sources_under_test()), source_label);

}  // namespace
}  // namespace bts::testing
