// SPDX-License-Identifier: MIT
// Processes run the same translations, and what one does to its code leaves the others alone.
#include <unistd.h>

#include <cstdlib>

#include "translate/subject_run.hpp"

namespace bts::testing {
namespace {

class siblings : public ::testing::TestWithParam<std::string> {};

TEST_P(siblings, are_not_disturbed) {
  const std::string scratch = ::testing::TempDir() + "bts-siblings-" + std::to_string(getpid());
  expect_whole(run_subject({"siblings", GetParam(), scratch}));
  unlink(scratch.c_str());
}

INSTANTIATE_TEST_SUITE_P(sharing, siblings,
                         ::testing::Values("patch", "patch_thread", "write_cache", "rewrite_file",
                                           "branch_out", "pending_fault", "few_descriptors",
                                           "stranger", "generous_limit", "dont_fork"),
                         subject_label);

TEST(sharing, keeps_to_the_mapped_file_when_an_overlay_copies_it) {
  if (std::system("unshare --mount mount -t tmpfs tmpfs /mnt 2>/dev/null") != 0)
    GTEST_SKIP() << "mounting is not allowed";
  // Its file ends with its mount namespace, so the trace can't be checked against that.
  const summary seen = run_subject({"siblings", "overlay", "/mnt"});
  EXPECT_EQ(seen.status, 0);
  EXPECT_EQ(seen.gaps, 0U);
}

TEST(sharing, goes_on_when_the_shared_cache_is_full) {
  const arguments thrice{"parent", "3", subject_program("lazy_binding")};
  const summary roomy = run_subject(thrice);
  const summary cramped =
      run_subject(thrice, {.source = source_kind::translate, .code_cache_bytes = 65536});
  expect_whole(cramped);
  EXPECT_EQ(first_difference(cramped.last_child, roomy.last_child), "");
}

TEST(sharing, survives_a_child_that_is_hostile_to_its_own_arena) {
  const auto run_hostile = [](const char* deed, const char* byte) {
    return run_subject({"parent", "2", subject_program("hostile"), deed, byte});
  };
  expect_whole(run_hostile("cover", "0xcc"));
  expect_whole(run_hostile("starve", "0"));
  const summary scribbled = run_hostile("scribble", "0x41");
  EXPECT_EQ(scribbled.status, 0);
  EXPECT_GT(scribbled.gaps, 0U);
  EXPECT_EQ(scribbled.breaks, 0U);
}

TEST(sharing, stops_only_the_process_that_has_a_breakpoint) {
  const std::string program = subject_program("siblings");
  session traced =
      must(session::launch({{program, "stop", ""}}, {.source = source_kind::translate}));
  const std::uint64_t answer = address_of_symbol(traced, program, "answer");
  pid_t signalled = 0;
  std::vector<pid_t> hits;
  must(traced.resume_all());
  while (!traced.finished()) {
    const stop stopped = must(traced.wait());
    if (stopped.signal == SIGWINCH) {
      signalled = stopped.tid;
      must(traced.add_breakpoint(signalled, answer));
    }
    if (stopped.reason == stop_reason::breakpoint) hits.push_back(stopped.tid);
    if (stopped.reason != stop_reason::exited) must(traced.resume(stopped.tid, stopped.signal));
  }
  EXPECT_EQ(hits, std::vector{signalled});
  expect_whole_trace(traced);
}

}  // namespace
}  // namespace bts::testing
