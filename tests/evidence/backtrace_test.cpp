// SPDX-License-Identifier: MIT
// Stacks are whole, however little the ring holds.
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>

#include <bts/system_calls.hpp>

#include "evidence/recorded_run.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::StartsWith;

// Libraries lie elsewhere in another run, so addresses are compared within their pages.
using page_offsets = std::vector<std::uint64_t>;

page_offsets frames_by_gdb(const words& arguments, bool passes_faults) {
  std::string line = "gdb -nx -batch -x " BTS_SOURCE_DIR "/tests/evidence/frames.gdb";
  if (passes_faults) line += " -ex 'handle SIGSEGV nostop pass'";
  line += " -ex run -ex frames --args";
  for (const std::string& argument : arguments) line += " '" + argument + "'";
  // NOLINTNEXTLINE(cert-env33-c): the words are the test's own.
  FILE* output = popen((line + " 2>&1").c_str(), "r");
  page_offsets offsets;
  for (char text[4096]; std::fgets(text, sizeof text, output);)
    if (std::string_view(text).starts_with("frame "))
      offsets.push_back(std::strtoull(text + 6, nullptr, 16) % page_size);
  pclose(output);
  return offsets;
}

page_offsets unwound_frames(const trace& source, thread_id thread) {
  resolver code(source);
  const backtrace stack = backtrace::of(code, thread);
  page_offsets offsets;
  for (std::size_t index = 0; index < stack.size(); ++index)
    if (stack[index].is_unwound) offsets.push_back(stack[index].address % page_size);
  return offsets;
}

// The program must die of a SIGSEGV, or, if `passes_faults`, of another signal.
void expect_frames_of_gdb(const words& arguments, bool passes_faults) {
  const page_offsets expected = frames_by_gdb(arguments, passes_faults);
  ASSERT_GE(expected.size(), 6U);
  for (const std::uint64_t ring_records : {1, 65536}) {
    const trace_file file = record_run(arguments, ring_records);
    EXPECT_EQ(unwound_frames(file, first_thread), expected)
        << "with a ring of " << ring_records << ": " << stack_text(file);
  }
}

class stack_of_build : public ::testing::TestWithParam<const char*> {
 protected:
  static words arguments(const std::string& kind) { return {evidence_program(GetParam()), kind}; }
};

TEST_P(stack_of_build, is_what_gdb_shows) {
  expect_frames_of_gdb(arguments("large_frame"), false);
  expect_frames_of_gdb(arguments("callback"), false);
}

TEST_P(stack_of_build, is_what_gdb_shows_through_signal_frames) {
  expect_frames_of_gdb(arguments("nested_handlers"), true);
  expect_frames_of_gdb(arguments("handled_null_call"), true);
}

TEST_P(stack_of_build, leads_out_of_a_null_call) {
  EXPECT_THAT(stack_text(record_run(arguments("null_call"), 1)), StartsWith("? null_call main "));
}

TEST_P(stack_of_build, leads_through_generated_code) {
  EXPECT_THAT(stack_text(record_run(arguments("generated_code"), 1)),
              ContainsRegex("^crash .*plain \\? generated_code main .*_start $"));
}

TEST_P(stack_of_build, ends_with_its_coroutine) {
  EXPECT_THAT(stack_text(record_run(arguments("coroutine"), 1)), ContainsRegex("^crash .*plain "));
}

TEST_P(stack_of_build, is_whole_at_an_exit) {
  const trace_file file = record_run(arguments("give_up"), 1);
  EXPECT_EQ(last_stack(file, first_thread)->occasion, stack_occasion::exit);
  EXPECT_THAT(stack_text(file), ContainsRegex(" exit give_up main .*_start $"));
  EXPECT_LT(last_stack(file, first_thread)->words.size(), 200U);
}

INSTANTIATE_TEST_SUITE_P(each, stack_of_build,
                         ::testing::Values("stacks", "stacks_unoptimised", "stacks_debug_frame"),
                         [](const auto& test) { return std::string(test.param); });

// Only `step` traces these without the module, and it takes seconds to get to main.
TEST(stack_of_32_bit_program, is_what_gdb_shows) {
  const words arguments{evidence_program("stacks_32_bit"), "nested_handlers"};
  const page_offsets expected = frames_by_gdb(arguments, true);
  ASSERT_GE(expected.size(), 10U);
  const trace_file file = record_run(arguments, 1, source_kind::step);
  EXPECT_EQ(unwound_frames(file, first_thread), expected);

  const auto calls = last_failed_calls(file, first_thread);
  ASSERT_FALSE(calls.empty());
  EXPECT_EQ(system_call_name(calls.back()->number, calls.back()->is_32_bit), "close");
}

words stacks_case(const std::string& kind) {
  return {evidence_program("stacks"), kind};
}

TEST(backtrace, gains_tail_calls_from_the_history) {
  EXPECT_THAT(stack_text(record_run(stacks_case("plain"), 1)), StartsWith("crash plain main "));
  const trace_file file = record_run(stacks_case("plain"), 110);
  resolver code(file);
  const backtrace stack = backtrace::of(code, first_thread);
  EXPECT_THAT(function_names(stack), ContainsRegex("^crash jumps_to_crash plain main .*_start $"));
  EXPECT_EQ(stack[0].origin, frame_origin::tail_call);
  EXPECT_TRUE(stack[1].is_in_history && !stack[1].is_unwound);
  EXPECT_FALSE(stack[stack.size() - 1].is_in_history);
  EXPECT_TRUE(stack.is_complete());
}

TEST(backtrace, survives_a_smashed_stack) {
  const trace_file file = record_run(stacks_case("smashed"), 1000);
  resolver code(file);
  const backtrace stack = backtrace::of(code, first_thread);
  EXPECT_THAT(function_names(stack), StartsWith("crash smash smashed main "));
  EXPECT_FALSE(stack[2].is_unwound);
  EXPECT_FALSE(stack.is_complete());
}

TEST(backtrace, marks_handlers_that_the_ring_has_lost) {
  const trace_file file = record_run(stacks_case("nested_handlers"), 1);
  resolver code(file);
  const backtrace stack = backtrace::of(code, first_thread);
  std::string handlers;
  for (std::size_t index = 0; index < stack.size(); ++index)
    if (stack[index].origin == frame_origin::signal)
      handlers += function_name(*stack[index].at) + std::to_string(stack[index].signal) + " ";
  EXPECT_EQ(handlers, "on_fault11 on_signal10 ");
}

TEST(backtrace, reaches_the_bottom_of_an_overflow) {
  const trace_file file = record_run(stacks_case("overflow"), 100);
  resolver code(file);
  const backtrace stack = backtrace::of(code, first_thread);
  EXPECT_THAT(function_names(stack), ContainsRegex("^(recurse )+overflow main .*_start $"));
  ASSERT_GT(stack.size(), 50000U);
  EXPECT_EQ(stack[1].at, stack[50000].at);

  const trace_file threaded = record_run(stacks_case("handled_overflow_in_thread"), 100);
  EXPECT_THAT(stack_text(threaded, thread_id{1}),
              ContainsRegex("abort on_fault (recurse )+overflow_thread "));
}

TEST(backtrace, at_an_earlier_moment_has_the_callers_that_were_unwound_later) {
  const trace_file file = record_run({evidence_program("troubles"), "unhandled", "0"}, 3);
  resolver code(file);
  const sequence_range held = file.records(first_thread).range();
  EXPECT_THAT(function_names(backtrace::at(code, first_thread, held.total - 2)),
              ContainsRegex("^step_before work main .*_start $"));
  EXPECT_THAT(function_names(backtrace::at(code, first_thread, held.total)),
              StartsWith("bug work main "));
  EXPECT_TRUE(backtrace::at(code, first_thread, held.oldest - 1).empty());
}

// Such a trace is read only towards the nearer of its ends.
TEST(backtrace, is_whole_anywhere_in_a_long_trace) {
  const trace_file file =
      record_run({evidence_program("troubles"), "log_and_abort", "4000000"}, 1 << 22);
  resolver code(file);
  for (const sequence_number moment : {100'000, 2'000'000, 3'900'000})
    EXPECT_THAT(function_names(backtrace::at(code, first_thread, moment)),
                ContainsRegex("^write_log log_and_abort bug work main .*_start $"))
        << moment;
}

TEST(backtrace, of_a_file_without_stacks_is_the_historys) {
  const trace_file file = must(trace_file::open(BTS_SOURCE_DIR "/tests/file/sample-v1.bts"));
  resolver code(file);
  const backtrace stack = backtrace::of(code, file.threads().front().id);
  ASSERT_FALSE(stack.empty());
  EXPECT_TRUE(stack[0].is_in_history && !stack[0].is_unwound);
}

TEST(saved_stack, holds_addresses_and_no_data) {
  const trace_file file = record_run(stacks_case("data_on_stack"), 1);
  EXPECT_THAT(stack_text(file), StartsWith("crash data_on_stack main "));
  for (const stack_word& word : last_stack(file, first_thread)->words)
    EXPECT_NE(static_cast<std::uint32_t>(word.value), 0x5ec2e75eU);
}

TEST(stack_of_runtime, python_is_what_gdb_shows_before_its_crash_handler) {
  const words arguments{"/usr/bin/python3", "-S", "-X",
                        "faulthandler",     "-c", "import ctypes; ctypes.string_at(0)"};
  const page_offsets expected = frames_by_gdb(arguments, false);
  ASSERT_GE(expected.size(), 12U);
  const trace_file file = record_run(arguments, 1);
  const auto view = trace_at_fault(file, *handled_faults(file, first_thread).at(0));
  EXPECT_EQ(unwound_frames(*view, first_thread), expected);
}

// GDB may lose its way in the interpreter's frames.
TEST(stack_of_runtime, node_begins_as_gdb_shows_and_leads_through_javascript) {
  const words arguments{"/usr/bin/node", "-e", "[1].map(() => process.abort())"};
  const page_offsets expected = frames_by_gdb(arguments, false);
  const trace_file file = record_run(arguments, 1);
  const page_offsets unwound = unwound_frames(file, first_thread);
  EXPECT_GE(std::ranges::mismatch(unwound, expected).in1 - unwound.begin(), 8);
  EXPECT_THAT(stack_text(file), ContainsRegex(" abort .* node::Start .*_start $"));
}

TEST(stack_of_runtime, go_is_whole_with_or_without_debug_information) {
  const test::scratch_folder folder;
  for (const std::string flags : {"", "-ldflags=-w"}) {
    const std::string build = "GOCACHE=" + (folder / "cache") + " go build " + flags + " -o " +
                              (folder / "descent") +
                              " " BTS_SOURCE_DIR "/tests/evidence/programs/descent.go";
    ASSERT_EQ(std::system(build.c_str()), 0);  // NOLINT(cert-env33-c)
    const trace_file file = record_run({folder / "descent"}, 1);
    std::vector<std::shared_ptr<const handled_fault>> faults;
    for (const thread_info& thread : file.threads())
      std::ranges::copy(handled_faults(file, thread.id), std::back_inserter(faults));
    ASSERT_EQ(faults.size(), 1U);
    EXPECT_EQ(faults[0]->outcome, handler_outcome::redirected);

    const auto view = trace_at_fault(file, *faults[0]);
    resolver code(*view);
    const backtrace stack = backtrace::of(code, faults[0]->thread);
    EXPECT_THAT(function_names(stack),
                StartsWith("main.leaf main.descend main.descend main.main.func1 runtime.goexit"));
    EXPECT_EQ(stack.size(), 20004U);
    EXPECT_TRUE(stack.is_complete());
  }
}

TEST(busy_thread, has_a_stack_at_a_checkpoint_and_then_runs_on) {
  for (const source_kind source : sources_under_test()) {
    session traced = launch_with_ring({evidence_program("stacks_unoptimised"), "busy"}, 1, source);
    must(traced.resume_all());
    ASSERT_EQ(must(traced.wait()).signal, SIGCHLD);
    must(traced.resume_all());
    for (int round = 0; round < 3; ++round) {
      const sequence_number later = traced.records(first_thread).range().total + 100;
      while (traced.records(first_thread).range().total < later) must(traced.poll());
      traced.checkpoint();
      EXPECT_THAT(stack_text(saved_and_opened(traced)),
                  ContainsRegex("^spin busy main .*_start $"));
    }
    // The first stop may be the one that the checkpoint caused.
    for (int stop = 0; stop < 2; ++stop) {
      must(traced.resume_all());
      must(traced.interrupt(traced.pid()));
      ASSERT_EQ(must(traced.wait()).reason, stop_reason::interrupted);
    }
    EXPECT_EQ(last_stack(traced, first_thread), nullptr);
  }
}

// Both threads of a program that keeps frame pointers, which a sleeping thread does not show.
class sleeping_threads : public ::testing::TestWithParam<source_kind> {
 protected:
  void SetUp() override {
    must(traced.resume_all());
    // A thread may sleep for a moment on its way, so this waits for the calls themselves.
    while (!sleeps_in(0, SYS_futex) || !sleeps_in(1, SYS_epoll_wait))
      ASSERT_FALSE(must(traced.poll()));
  }

  [[nodiscard]] bool sleeps_in(std::size_t thread, int call) const {
    const std::vector<thread_info> threads = traced.threads();
    return thread < threads.size() &&
           must(read_whole_file(proc_path(threads[thread].tid, "syscall")))
               .starts_with(std::to_string(call) + " ") &&
           scheduler_state(threads[thread].tid) == 'S';
  }

  void expect_whole_stacks(stack_occasion occasion) {
    const trace_file file = saved_and_opened(traced);
    EXPECT_THAT(stack_text(file), ContainsRegex("join.* sleeping_threads main .*_start $"));
    EXPECT_THAT(stack_text(file, thread_id{1}),
                ContainsRegex("^epoll_wait wait_for_nothing sleeper start_thread .*clone"));
    ASSERT_TRUE(last_stack(file, thread_id{1}));
    EXPECT_EQ(last_stack(file, thread_id{1})->occasion, occasion);
  }

  session traced =
      launch_with_ring({evidence_program("stacks_unoptimised"), "sleeping_threads"}, 1, GetParam());
};

TEST_P(sleeping_threads, have_stacks_at_a_snapshot_that_does_not_wake_them) {
  traced.checkpoint();
  expect_whole_stacks(stack_occasion::snapshot);
  if (GetParam() == source_kind::translate) {
    EXPECT_FALSE(last_stack(traced, thread_id{1})->has_all_registers);
  }
  EXPECT_TRUE(sleeps_in(1, SYS_epoll_wait));
}

TEST_P(sleeping_threads, have_stacks_when_they_are_stopped) {
  for (const thread_info& thread : traced.threads()) {
    must(traced.interrupt(thread.tid));
    ASSERT_EQ(must(traced.wait()).reason, stop_reason::interrupted);
  }
  traced.checkpoint();
  expect_whole_stacks(stack_occasion::snapshot);
  EXPECT_TRUE(last_stack(traced, thread_id{1})->has_all_registers);
}

TEST_P(sleeping_threads, have_stacks_at_a_detach) {
  must(traced.detach());
  kill(traced.pid(), SIGKILL);
  waitpid(traced.pid(), nullptr, 0);
  expect_whole_stacks(stack_occasion::detach);
}

TEST_P(sleeping_threads, have_stacks_when_another_thread_ends_the_process) {
  tgkill(traced.pid(), traced.pid(), SIGTERM);
  run_to_end(traced);
  expect_whole_stacks(stack_occasion::exit);
  EXPECT_EQ(last_stack(traced, first_thread)->occasion, stack_occasion::fault);
}

INSTANTIATE_TEST_SUITE_P(each, sleeping_threads, ::testing::ValuesIn(sources_under_test()),
                         source_label);

}  // namespace
}  // namespace bts::testing
