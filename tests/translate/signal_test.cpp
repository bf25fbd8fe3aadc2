// SPDX-License-Identifier: MIT
// Signal handlers that translated code enters and leaves by itself.
#include <sys/wait.h>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

session start_busy_handlers(std::vector<std::string> words, const session_options& options) {
  words.insert(words.begin(), subject_program("busy_handlers"));
  return must(session::launch({words, std::vector<std::string>{}, fix_addresses}, options));
}

using signal_move = std::tuple<sequence_number, int, std::uint64_t, std::uint64_t>;

std::vector<signal_move> signal_moves(std::span<const event> events) {
  std::vector<signal_move> moves;
  for (const event& happened : events) {
    if (const auto* in = std::get_if<signal_delivered>(&happened.what))
      moves.emplace_back(happened.sequence, in->number, in->pc, in->handler);
    if (const auto* out = std::get_if<signal_returned>(&happened.what))
      moves.emplace_back(happened.sequence, 0, out->from, out->to);
  }
  return moves;
}

TEST(busy_handlers, give_the_records_and_events_of_step) {
  session stepped = start_busy_handlers({}, {.source = source_kind::step});
  ASSERT_EQ(run_to_end(stepped), 0);
  collector sink;
  session translated = start_busy_handlers({}, {.source = source_kind::translate, .sink = &sink});
  ASSERT_EQ(run_to_end(translated), 0);
  expect_whole_trace(translated);
  for (const thread_id thread : {thread_id{0}, thread_id{1}}) {
    EXPECT_EQ(first_difference(sink.records[thread], oldest_first(stepped.records(thread))), "");
    const std::vector<signal_move> expected = signal_moves(stepped.events(thread));
    EXPECT_GT(expected.size(), 40U);
    EXPECT_EQ(signal_moves(translated.events(thread)), expected);
    EXPECT_EQ(signal_moves(sink.events[thread]), expected);
  }
}

TEST(busy_handlers, take_one_stop_for_a_signal_and_its_return) {
  const std::uint64_t stops = stops_during([] {
    session traced = start_busy_handlers({"3000"}, {.source = source_kind::translate});
    EXPECT_EQ(run_to_end(traced), 0);
    expect_whole_trace(traced);
  });
  EXPECT_GT(stops, 3000U);
  EXPECT_LT(stops, 5000U);
}

TEST(busy_handlers, are_the_programs_own_again_after_a_detach) {
  session traced = start_busy_handlers({"100", "pause"}, {.source = source_kind::translate});
  for (int signal = 0; signal != SIGWINCH; signal = must(traced.wait()).signal) {
    must(traced.resume(traced.pid(), signal));
  }
  must(traced.detach());
  int status = -1;
  ASSERT_EQ(waitpid(traced.pid(), &status, 0), traced.pid());
  EXPECT_EQ(status, 0);
}

TEST(busy_handlers, show_in_the_events_of_a_thread_that_runs_on) {
  session traced = start_busy_handlers({"100"}, {.source = source_kind::translate});
  constexpr std::size_t signals = 50;
  must(traced.resume(traced.pid()));
  for (std::size_t count = 0; count < signals; ++count)
    must(traced.resume(traced.pid(), must(traced.wait()).signal));
  // Its next stop is waited for, but not handled.
  siginfo_t next{};
  ASSERT_EQ(waitid(P_PID, traced.pid(), &next, WSTOPPED | WNOWAIT | __WALL), 0);
  if (next.si_status != SIGUSR1) must(traced.wait());  // A lap has ended.
  EXPECT_EQ(signal_moves(traced.events(thread_id{0})).size(), 2 * signals);
}

}  // namespace
}  // namespace bts::testing
