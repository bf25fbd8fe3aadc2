// SPDX-License-Identifier: MIT
// Whole programs, under tracers of several styles: the tracer sees the stops that it would see with
// no ring, the program notices nothing, and the branches are those of `step`.
#include <algorithm>
#include <tuple>

#include "ptrace/plain_tracer.hpp"
#include "sources/harness.hpp"

namespace bts::testing {
namespace {

const tracer_style bare{"bare"};
const tracer_style bare_calls{"bare_calls", false, 0, PTRACE_SYSCALL};
const tracer_style debugger{"debugger", false, all_trace_options};
const tracer_style seizing{"seizing", true, all_trace_options};
const tracer_style like_strace{"like_strace", true, all_trace_options, PTRACE_SYSCALL};

using thread_records = std::vector<std::vector<record>>;

thread_records records_of_step(const std::string& program) {
  collector all;
  session traced = must(session::launch({{program}, std::nullopt, fix_addresses},
                                        {.source = source_kind::step, .sink = &all}));
  run_to_end(traced);
  thread_records records;
  for (const auto& [id, thread] : all.threads) records.push_back(without_details(all.records[id]));
  return records;
}

// SIGCHLD comes whenever it likes.
std::vector<std::string> certain_stops(std::vector<std::string> stops) {
  std::erase_if(stops, [](const std::string& stop) { return stop.starts_with("stop 0x117f"); });
  return stops;
}

void expect_same_as_step(const std::string& program, const tracer_style& style,
                         const thread_records& stepped) {
  SCOPED_TRACE(style.name);
  const followed_run plain = follow({program}, style, recording::none);
  const followed_run recorded = follow({program}, style, recording::every_branch);
  EXPECT_EQ(recorded.status, plain.status);
  ASSERT_EQ(recorded.threads.size(), plain.threads.size());
  // Whether a thread gets to a call before another has made that needless is up to the scheduler.
  if (stepped.size() == 1 || style.request == PTRACE_CONT) {
    EXPECT_EQ(certain_stops(recorded.threads[0].stops), certain_stops(plain.threads[0].stops));
  }
  if (style.options == 0)
    return;  // Then there is no stop at the exit, to read the last records at.
  ASSERT_EQ(recorded.threads.size(), stepped.size());
  for (std::size_t i = 0; i < stepped.size(); ++i) {
    EXPECT_EQ(first_difference(recorded.threads[i].records, stepped[i]), "") << "thread " << i;
  }
}

std::string program_label(const ::testing::TestParamInfo<std::string>& test) {
  return test.param;
}

class same_as_step : public ::testing::TestWithParam<std::string> {};

TEST_P(same_as_step, under_every_style) {
  const std::string program = labelled_program(GetParam());
  const thread_records stepped = records_of_step(program);
  for (const tracer_style& style : {bare, bare_calls, debugger, seizing, like_strace}) {
    expect_same_as_step(program, style, stepped);
  }
}

INSTANTIATE_TEST_SUITE_P(programs, same_as_step,
                         ::testing::Values("blocked_signals", "branch_forms", "conditions",
                                           "counting", "exec", "far_forms", "fork", "kernel_target",
                                           "loops", "own_trap", "self_modifying", "signals",
                                           "threads", "trap_flag", "unmapped_target"),
                         program_label);

class same_as_step_with_libc : public ::testing::TestWithParam<std::string> {};

TEST_P(same_as_step_with_libc, under_a_debugger_and_under_strace) {
  const std::string program = subject_program(GetParam());
  const thread_records stepped = records_of_step(program);
  for (const tracer_style& style : {debugger, like_strace}) {
    expect_same_as_step(program, style, stepped);
  }
}

INSTANTIATE_TEST_SUITE_P(subjects, same_as_step_with_libc,
                         ::testing::Values("nested_signals", "vforks", "changing_code"),
                         program_label);

class unharmed : public ::testing::TestWithParam<std::string> {};

// Under `bare`, all threads and children but the first run untraced beside it.
TEST_P(unharmed, and_recorded_with_no_gap) {
  for (const tracer_style& style : {bare, debugger, seizing, like_strace}) {
    SCOPED_TRACE(style.name);
    // A tracer that has not seized a thread can't leave it stopped.
    if (GetParam() == "job_control" && !style.seizes && style.options != 0) continue;
    const std::string program = subject_program(GetParam());
    const followed_run recorded = follow({program}, style, recording::last_branches);
    EXPECT_EQ(recorded.status, 0);
    for (const followed_thread& thread : recorded.threads) {
      EXPECT_TRUE(std::ranges::all_of(thread.records, &record::is_branch));
    }
    EXPECT_TRUE(style.options == 0 || !recorded.threads[0].records.empty());
  }
}

INSTANTIATE_TEST_SUITE_P(subjects, unharmed,
                         ::testing::Values("threads", "exec_in_thread", "spawns", "job_control",
                                           "gated_calls", "libraries", "sandbox", "racing_code",
                                           "restartable", "vdso"),
                         program_label);

TEST(narrow_program, is_stepped_and_its_successor_translated) {
  const followed_run recorded = follow({subject_program("narrow_exec"), labelled_program("loops")},
                                       debugger, recording::every_branch);
  EXPECT_EQ(recorded.status, 0);
  const std::vector<record>& records = recorded.threads.at(0).records;
  const std::vector<record> loops = records_of_step(labelled_program("loops")).at(0);
  ASSERT_GT(records.size(), loops.size());
  EXPECT_EQ(records[0].to(), symbols_of(subject_program("narrow_exec")).at("_start") + 2);
  EXPECT_TRUE(std::equal(loops.rbegin(), loops.rend(), records.rbegin()));
}

}  // namespace
}  // namespace bts::testing
