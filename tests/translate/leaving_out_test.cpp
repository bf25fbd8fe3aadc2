// SPDX-License-Identifier: MIT
// Recording only some programs of a tree, or none of its children.
#include <sys/wait.h>

#include <set>

#include <gmock/gmock.h>

#include <bts/backtrace.hpp>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

// The names of the threads that have records.
std::multiset<std::string> record_only(const std::string& script,
                                       std::vector<std::string> patterns) {
  session traced = must(session::launch({{"/bin/sh", "-ec", script}}));
  must(traced.record_only(std::move(patterns)));
  EXPECT_EQ(run_to_end(traced), 0);
  expect_whole_trace(traced);
  std::multiset<std::string> names;
  for (const thread_info& thread : traced.threads()) {
    if (!traced.records(thread.id).empty()) names.insert(thread.name);
    if (thread.name == "sh" && names.count("sh") == 0) {
      resolver code(traced);
      EXPECT_EQ(backtrace::of(code, thread.id).size(), 0U);
    }
  }
  return names;
}

TEST(leaving_out, records_the_programs_that_match_by_name_or_path) {
  const std::string script = subject_program("vdso") + "; env " + subject_program("long_jumps") +
                             "; " + subject_program("contexts") + "; exec " +
                             subject_program("vdso");
  EXPECT_THAT(record_only(script, {"vd?o", "*/subjects/long_*"}),
              ::testing::ElementsAre("long_jumps", "vdso", "vdso"));
  // The shell, and each of its three children until that calls exec.
  EXPECT_THAT(record_only(script, {"sh"}), ::testing::SizeIs(4));
}

TEST(leaving_out, disturbs_no_program_that_runs_natively) {
  std::string script;
  for (const char* name :
       {"threads", "forks", "vforks", "spawns", "exec_in_thread", "nested_signals",
        "interrupted_calls", "job_control", "killed_creators"}) {
    script += subject_program(name) + "; ";
  }
  EXPECT_THAT(record_only(script + subject_program("sudden_deaths") + " forks 40; " +
                              subject_program("sudden_deaths") + " execs 40",
                          {"nothing"}),
              ::testing::IsEmpty());
}

TEST(leaving_out, children_lets_the_program_trace_them) {
  for (const bool lets_go : {false, true}) {
    std::vector<notice> notices;
    session traced =
        must(session::launch({{subject_program("traces_children")}},
                             {.source = source_kind::translate,
                              .on_notice = [&](const notice& told) { notices.push_back(told); }}));
    if (lets_go) traced.let_children_go();
    EXPECT_EQ(run_to_end(traced), W_EXITCODE(lets_go ? 0 : 2, 0));
    EXPECT_EQ(traced.threads().size(), lets_go ? 1U : 3U);
    ASSERT_EQ(notices.size(), lets_go ? 0U : 1U);
    for (const notice& told : notices)
      EXPECT_THAT(told.text, ::testing::HasSubstr("--no-children"));
    expect_whole_trace(traced);
  }
}

}  // namespace
}  // namespace bts::testing
