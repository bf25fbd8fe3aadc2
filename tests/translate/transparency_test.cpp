// SPDX-License-Identifier: MIT
// The programs in tests/subjects must notice nothing, and their traces must be whole.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gmock/gmock.h>

#include "support/unique_fd.hpp"
#include "translate/subject_run.hpp"

namespace bts::testing {
namespace {

// These take the same branches in every run.
class repeatable : public ::testing::TestWithParam<std::string> {};

TEST_P(repeatable, runs_in_the_cache_with_the_records_of_step) {
  const summary translated = run_subject({GetParam()});
  expect_whole(translated);
  const summary stepped = run_subject({GetParam()}, {.source = source_kind::step});
  expect_whole(stepped, UINT64_MAX);
  EXPECT_EQ(first_difference(translated.first_thread, stepped.first_thread), "");

  // The second child runs the shared translations that the first has left.
  const summary shared = run_subject({"parent", "2", subject_program(GetParam())});
  expect_whole(shared, 40);
  EXPECT_EQ(first_difference(shared.last_child, stepped.first_thread), "");
}

INSTANTIATE_TEST_SUITE_P(subjects, repeatable,
                         ::testing::Values("nested_signals", "edited_context", "own_stepping",
                                           "forks", "vforks", "spawns", "long_jumps", "contexts",
                                           "lazy_binding", "changing_code", "own_gs",
                                           "raised_faults", "gated_calls"),
                         subject_label);

class unrepeatable : public ::testing::TestWithParam<std::string> {};

TEST_P(unrepeatable, runs_in_the_cache) {
  expect_whole(run_subject({GetParam()}));
}

TEST_P(unrepeatable, runs_in_shared_code_at_two_addresses) {
  const arguments twice{"parent", "2", subject_program(GetParam())};
  expect_whole(run_subject(twice, {.source = source_kind::translate}, [] {}), 40);
}

TEST_P(unrepeatable, runs_while_the_cache_is_flushed_over_and_over) {
  expect_whole(
      run_subject({GetParam()}, {.source = source_kind::translate, .code_cache_bytes = 65536}));
}

INSTANTIATE_TEST_SUITE_P(subjects, unrepeatable,
                         ::testing::Values("interrupted_calls", "job_control", "threads",
                                           "exec_in_thread", "exceptions", "libraries", "vdso",
                                           "uring", "sandbox", "much_code"),
                         subject_label);

TEST(stepping, disturbs_neither_threads_nor_interrupted_calls) {
  for (const char* name : {"interrupted_calls", "job_control", "threads", "exec_in_thread"}) {
    SCOPED_TRACE(name);
    expect_whole(run_subject({name}, {.source = source_kind::step}), UINT64_MAX);
  }
}

TEST(translation, takes_4000_threads_and_refuses_more) {
  const summary seen = run_subject({"crowd", "4001"});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.gaps, 1U);
  EXPECT_EQ(seen.breaks, 0U);
  ASSERT_EQ(seen.notices.size(), 1U);
  EXPECT_THAT(seen.notices[0].text, ::testing::HasSubstr("more than 4000 threads"));
}

TEST(translation, keeps_avx2_encodings) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this processor has no AVX2";
  expect_whole(run_subject({"vectors", "avx2"}));
}

TEST(translation, keeps_avx512_encodings) {
  if (!__builtin_cpu_supports("avx512f")) GTEST_SKIP() << "this processor has no AVX-512";
  expect_whole(run_subject({"vectors", "avx512"}));
}

TEST(translation, keeps_restartable_sequences_atomic) {
  expect_whole(run_subject({"restartable", "20000"}));
  expect_whole(run_subject({"restartable", "20"}, {.source = source_kind::step}), UINT64_MAX);
}

TEST(translation, steps_all_restartable_sequences_once_one_has_no_copy) {
  const summary seen = run_subject({"restartable", "20", "calls"});
  expect_whole(seen, UINT64_MAX);
  constexpr std::uint64_t instructions_each = 11;
  EXPECT_GE(seen.single_steps, 20 * instructions_each);
}

TEST(translation, steps_a_restartable_sequence_that_is_longer_than_a_lap) {
  expect_whole(run_subject({"restartable", "2", "long"},
                           {.source = source_kind::translate, .watermark = 1024}),
               UINT64_MAX);
}

TEST(translation, gets_through_a_restartable_sequence_that_hits_a_new_watchpoint) {
  const std::string program = subject_program("restartable");
  session traced =
      must(session::launch({{program, "2", "pause"}}, {.source = source_kind::translate}));
  const std::uint64_t counter = address_of_symbol(traced, program, "counter");
  int hits = 0;
  int status = -1;
  must(traced.resume_all());
  while (!traced.finished()) {
    const stop stopped = must(traced.wait());
    if (stopped.signal == SIGWINCH)
      must(traced.add_watchpoint(stopped.tid, counter, sizeof(long), watch_kind::access));
    if (stopped.reason == stop_reason::watchpoint) {
      ASSERT_LT(++hits, 100);
    }
    if (stopped.reason == stop_reason::exited)
      status = stopped.wait_status;
    else
      must(traced.resume(stopped.tid, stopped.signal));
  }
  EXPECT_GE(hits, 12);  // A load and a store for each of six rounds.
  EXPECT_EQ(status, 0);
}

TEST(translation, does_not_wait_for_a_thread_that_only_the_process_can_wake) {
  if (!unique_fd(static_cast<int>(syscall(SYS_userfaultfd, 0))))
    GTEST_SKIP() << "userfaultfd is not allowed";
  expect_whole(run_subject({"stuck_thread"}));
  expect_whole(run_subject({"parent", "1", subject_program("stuck_thread")}));
}

TEST(translation, goes_on_without_a_vdso) {
  expect_whole(run_subject({"no_vdso"}));
}

TEST(translation, finds_a_restartable_sequence_that_is_announced_in_another_region) {
  expect_whole(run_subject({"split_sequence"}), UINT64_MAX);
}

TEST(translation, keeps_a_ring_that_spans_cache_flushes) {
  const summary roomy = run_subject({"lazy_binding"});
  const summary cramped =
      run_subject({"lazy_binding"}, {.source = source_kind::translate, .code_cache_bytes = 65536});
  expect_whole(cramped);
  EXPECT_EQ(first_difference(cramped.first_thread, roomy.first_thread), "");
}

TEST(translation, turns_a_scribbled_ring_into_a_gap) {
  for (const char* byte : {"0", "0x41", "0xff"}) {
    SCOPED_TRACE(byte);
    const summary seen = run_subject({"hostile", "scribble", byte});
    EXPECT_EQ(seen.status, 0);
    EXPECT_GT(seen.gaps, 0U);
    EXPECT_EQ(seen.breaks, 0U);
    EXPECT_GT(seen.branches, 100000U);
    EXPECT_LE(seen.single_steps, 20U);
  }
}

TEST(translation, moves_out_when_the_program_maps_over_it) {
  expect_whole(run_subject({"hostile", "cover", "0xcc"}));
  // The other threads are stepped until the call has returned.
  for (int round = 0; round < 5; ++round) {
    expect_whole(run_subject({"hostile", "evict", "0"}), 20000);
  }
}

TEST(translation, runs_no_stale_code_when_threads_reuse_addresses) {
  expect_whole(run_subject({"racing_code"}));
}

TEST(translation, runs_no_stale_code_in_a_process_that_closes_its_proc_files) {
  const pid_t tracer = fork();
  if (tracer == 0) {
    // Root gives up its privileges, but may be the only one who can reach the program.
    const std::string program =
        "/proc/self/fd/" + std::to_string(open(subject_program("changing_code").c_str(), O_PATH));
    constexpr uid_t nobody = 65534;
    if (getuid() == 0 && (setgid(nobody) != 0 || setuid(nobody) != 0)) _exit(2);
    prctl(PR_SET_DUMPABLE, 1);
    session traced =
        must(session::launch({{program, "undumpable"}}, {.source = source_kind::translate}));
    _exit(run_to_end(traced) == 0 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(tracer, &status, 0), tracer);
  EXPECT_EQ(status, 0);
}

TEST(translation, follows_children_whose_creators_are_killed) {
  session traced = must(
      session::launch({{subject_program("killed_creators")}}, {.source = source_kind::translate}));
  EXPECT_EQ(run_to_end(traced), 0);
  std::map<pid_t, int> threads_of_victims;
  for (const thread_info& thread : traced.threads()) {
    const std::span<const event> events = traced.events(thread.id);
    const pid_t creator = std::get<thread_started>(events.front().what).parent_tid;
    const auto end = std::get<thread_ended>(events.back().what);
    EXPECT_FALSE(end.detached) << thread.tid;
    // One that was not killed has run at least from its creation to its exit.
    if (creator == traced.pid() || WIFEXITED(end.wait_status)) {
      EXPECT_FALSE(traced.records(thread.id).empty()) << thread.tid;
    }
    if (creator == traced.pid()) {
      EXPECT_EQ(end.wait_status, SIGKILL);
    }
    if (creator == traced.pid() || threads_of_victims.contains(thread.pid))
      ++threads_of_victims[thread.pid];
  }
  EXPECT_EQ(threads_of_victims.size(), 24U);
  EXPECT_THAT(threads_of_victims, ::testing::Each(::testing::Pair(::testing::_, ::testing::Ge(2))));
}

TEST(translation, needs_no_descriptor_and_no_more_memory) {
  expect_whole(run_subject({"hostile", "starve", "0"}));
}

TEST(translation, refuses_a_32_bit_program_which_auto_hands_over) {
  const auto refused =
      session::launch({{subject_program("narrow")}}, {.source = source_kind::translate});
  EXPECT_EQ(refused.error().code, error_code::unsupported);
  EXPECT_THAT(refused.error().message, ::testing::HasSubstr("32-bit"));

  const summary seen = run_subject({"narrow"}, {});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.branches, 3U);
  EXPECT_EQ(seen.gaps + seen.breaks, 0U);
  EXPECT_THAT(seen.notices.at(0).text, ::testing::HasSubstr("32-bit"));
}

TEST(translation, hands_a_sandboxed_child_to_step_under_auto) {
  const summary seen = run_subject({"sandbox", "fork"}, {});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.gaps + seen.breaks, 0U);
  EXPECT_EQ(seen.notices.back().severity, notice::level::warning);
  EXPECT_THAT(seen.notices.back().text, ::testing::ContainsRegex("step source.*seccomp"));
}

TEST(translation, gives_up_on_a_sandboxed_child_when_it_was_named) {
  const summary seen = run_subject({"sandbox", "fork"});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.gaps, 1U);
  ASSERT_EQ(seen.notices.size(), 1U);
  EXPECT_EQ(seen.notices.back().severity, notice::level::failure);
  EXPECT_THAT(seen.notices.back().text, ::testing::HasSubstr("seccomp"));
}

}  // namespace
}  // namespace bts::testing
