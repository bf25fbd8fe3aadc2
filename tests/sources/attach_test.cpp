// SPDX-License-Identifier: MIT
// Attaching to a busy, threaded process and leaving it again harms nothing.
#include <fcntl.h>
#include <sys/wait.h>

#include "sources/harness.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

class attaching : public ::testing::TestWithParam<source_kind> {
 protected:
  void TearDown() override {
    subject_.close_input();
    int status = -1;
    EXPECT_EQ(waitpid(pid_, &status, 0), pid_);
    EXPECT_EQ(status, expected_status_);
  }

  static std::uint64_t written(const session& traced) {
    std::uint64_t sum = 0;
    for (const thread_info& thread : traced.threads())
      sum += traced.records(thread.id).range().total;
    return sum;
  }

  static void run_until(session& traced, std::uint64_t records) {
    must(traced.resume_all());
    while (written(traced) < records) {
      const auto stopped = must(traced.wait_once());
      if (stopped && stopped->reason == stop_reason::signal)
        must(traced.resume(stopped->tid, stopped->signal));
    }
  }

  running_subject subject_{"workers"};
  pid_t pid_ = subject_.pid();
  int expected_status_ = 0;
};

TEST_P(attaching, many_rounds_leave_nothing_behind) {
  // An emulator is too slow for a hundred.
  const unsigned rounds = GetParam() == source_kind::translate ? 100 : 10;
  const auto descriptors = numbered_entries(proc_path(pid_, "fd")).size();
  for (unsigned round = 0; round < rounds; ++round) {
    session traced = must(session::attach(pid_, {.source = GetParam()}));
    EXPECT_GE(traced.threads().size(), 4U);
    run_until(traced, GetParam() == source_kind::translate ? round * 200 : round * 20);
    must(traced.detach());
    expect_whole_trace(traced);
  }
  EXPECT_EQ(must(read_whole_file(proc_path(pid_, "maps"))).find("memfd:"), std::string::npos);
  EXPECT_LE(numbered_entries(proc_path(pid_, "fd")).size(), descriptors + 1);  // Its epoll.
}

TEST_P(attaching, a_stopped_process_stays_stopped) {
  int status = 0;
  kill(pid_, SIGSTOP);
  ASSERT_EQ(waitpid(pid_, &status, WUNTRACED), pid_);
  session traced = must(session::attach(pid_, {.source = GetParam()}));
  must(traced.resume_all());
  must(traced.detach());
  EXPECT_EQ(written(traced), 0U);
  while (!proc_status(pid_).text("State").starts_with("T")) usleep(1000);
  // A stop ends its wait with EINTR, traced or not, so it can't pass its own checks any more.
  kill(pid_, SIGKILL);
  expected_status_ = SIGKILL;
}

TEST_P(attaching, a_debugger_sees_a_stop_signal_that_comes_before_the_first_resume) {
  session traced = must(session::attach(pid_, {.source = GetParam(), .stop_at_clone = true}));
  kill(pid_, SIGSTOP);
  must(traced.resume_all());
  stop stopped = must(traced.wait());
  for (; stopped.signal != SIGSTOP; stopped = must(traced.wait()))
    if (stopped.reason != stop_reason::exited) must(traced.resume_all());
  must(traced.drop_signal(stopped.tid));
  must(traced.detach());
}

class attaching_late : public ::testing::TestWithParam<source_kind> {};

TEST_P(attaching_late, sees_the_ways_in_which_code_could_be_written_already) {
  for (const char* way : {"memory", "descriptor", "mapping"}) {
    SCOPED_TRACE(way);
    running_subject subject("old_doors", way);
    session traced = must(session::attach(subject.pid(), {.source = GetParam()}));
    subject.close_input();
    EXPECT_EQ(run_to_end(traced), 0);
    expect_whole_trace(traced);
  }
}

INSTANTIATE_TEST_SUITE_P(sources, attaching_late, ::testing::ValuesIn(sources_under_test()),
                         source_label);
INSTANTIATE_TEST_SUITE_P(sources, attaching, ::testing::ValuesIn(sources_under_test()),
                         source_label);

}  // namespace
}  // namespace bts::testing
