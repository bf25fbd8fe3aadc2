// SPDX-License-Identifier: MIT
// Marks that are made while translated code runs.
#include <unistd.h>

#include <algorithm>
#include <deque>

#include <gmock/gmock.h>

#include "sources/time/sampler.hpp"
#include "sources/time/time_keeper.hpp"
#include "sources/timed_run.hpp"

namespace bts::testing {
namespace {

TEST(sampling, knows_the_call_that_a_thread_was_killed_in) {
  session traced = must(session::launch({{"sleep", "1000"}}, {.source = source_kind::translate}));
  must(traced.resume_all());
  while (times_of(traced, {}).unfinished_call().value_or(timed_syscall{}).number !=
         SYS_clock_nanosleep) {
    must(traced.poll());
  }
  must(traced.kill(traced.pid()));
  run_to_end(traced);
  EXPECT_EQ(times_of(traced, {}).unfinished_call().value().number, SYS_clock_nanosleep);
}

// The thread sleeps for long enough to be parked, and then runs for 8 ms with no stop. A loaded
// machine delays some looks, so the bound is wide.
TEST(sampling, marks_a_running_thread_also_after_a_long_sleep) {
  session traced = must(session::launch(
      timed_subject("spin", 8), {.source = source_kind::translate, .ring_records = 1 << 20}));
  ASSERT_EQ(run_to_end(traced), 0);
  expect_sound_times(traced, {});
  const thread_times times = times_of(traced, {});
  std::vector<std::uint64_t> widths_ns;
  for (sequence_number record = calls_numbered(times, SYS_clock_nanosleep).at(0).sequence;
       record < traced.records({}).range().total; ++record) {
    widths_ns.push_back(times.time_of(record).latest_ns - times.time_of(record).earliest_ns);
  }
  std::ranges::sort(widths_ns);
  EXPECT_LT(widths_ns[widths_ns.size() / 2], 3'000'000U);
}

TEST(sampling, has_each_return_from_a_handler_whether_or_not_it_stops) {
  session traced =
      must(session::launch({{subject_program("busy_handlers")}},
                           {.source = source_kind::translate, .ring_records = 1 << 20}));
  ASSERT_EQ(run_to_end(traced), 0);
  std::vector<sequence_number> events;
  for (const event& happened : traced.events({}))
    if (std::holds_alternative<signal_returned>(happened.what)) events.push_back(happened.sequence);
  std::vector<sequence_number> calls;
  for (const timed_syscall& call : calls_numbered(times_of(traced, {}), SYS_rt_sigreturn))
    calls.push_back(call.sequence);
  EXPECT_GT(events.size(), 50U);
  EXPECT_EQ(calls, events);
}

class sleepy_probe final : public progress_probe {
 public:
  sighting look(time_keeper& /*out*/, cycle_clock& /*cycles*/, urgency /*wanted*/) override {
    ++looks;
    return is_asleep ? sighting::asleep : sighting::awake;
  }
  [[nodiscard]] doorbell own_bell() const override {
    return {nullptr, reinterpret_cast<std::uint64_t>(&bell_), &bell_};
  }
  void ring_on_waking(std::uint64_t address) override {
    to_ring = reinterpret_cast<std::uint8_t*>(address);
  }

  unsigned looks = 0;
  bool is_asleep = true;
  std::uint8_t* to_ring = nullptr;

 private:
  mutable std::uint8_t bell_ = 0;
};

TEST(sampling, leaves_sleepers_alone_until_they_ring) {
  std::deque<sleepy_probe> sleepers(200);
  sleepy_probe busy;
  busy.is_asleep = false;
  time_keeper unused(1, false);
  sampler samples;
  auto locked = samples.lock();
  const auto wait_rounds = [&](unsigned rounds) {
    for (const unsigned end = busy.looks + rounds; busy.looks < end; locked.lock()) {
      locked.unlock();
      usleep(500);
    }
  };
  must(samples.add(busy, unused));
  for (sleepy_probe& sleeper : sleepers) must(samples.add(sleeper, unused));
  wait_rounds(10);
  for (sleepy_probe& sleeper : sleepers) sleeper.looks = 0;
  wait_rounds(5);
  for (const sleepy_probe& sleeper : sleepers) ASSERT_EQ(sleeper.looks, 0U);

  // The last was parked first, so others have borrowed its bell.
  samples.remove(sleepers.back());
  wait_rounds(3);
  for (sleepy_probe* waker : {&sleepers[0], &sleepers[100], &sleepers[198]}) {
    waker->is_asleep = false;
    waker->looks = 0;
    *waker->to_ring = 1;
    wait_rounds(5);
    EXPECT_GE(waker->looks, 5U);
  }
}

TEST(sampling, tells_a_stall_from_running) {
  time_keeper keeper(1000, false);
  keeper.mark({0, 0});
  for (const time_mark& seen : std::initializer_list<time_mark>{
           {10, 1'000'000}, {10, 2'000'000}, {10, 3'000'000}, {20, 4'000'000}}) {
    keeper.sample(seen);
  }
  EXPECT_EQ(keeper.times(0).spent_until(20), (time_spent{2'000'000, 0, 0, 2'000'000}));
}

TEST(sampling, keeps_few_marks_of_a_thread_that_stops_again_and_again_in_one_place) {
  time_keeper keeper(1000, false);
  for (std::uint64_t now = 0; now < 100'000; ++now) keeper.mark({7, now, activity::stopped});
  const thread_times times = keeper.times(0);
  EXPECT_LT(times.marks().size(), 1000U);
  EXPECT_EQ(times.end_ns() - times.begin_ns(), 99'999U);
}

}  // namespace
}  // namespace bts::testing
