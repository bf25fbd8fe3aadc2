// SPDX-License-Identifier: MIT
// What ends up in the file.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <vector>

#include <bts/time.hpp>

#include "record/recording.hpp"

namespace bts::test {
namespace {

TEST_P(recording_by_source, keeps_the_last_records_or_all) {
  ASSERT_EQ(run(record({"--all", subject}), "lllq").status, quit_status);
  const trace_file whole = saved();
  EXPECT_EQ(hottest_count(whole), 3 * loop_branches);
  EXPECT_EQ(whole.records({}).range().oldest, 0U);
  EXPECT_EQ(name(whole.run().source), source);
  EXPECT_EQ(whole.run().end, run_end::exited);
  EXPECT_EQ(WEXITSTATUS(whole.run().wait_status), quit_status);
  EXPECT_EQ(whole.run().pid, whole.threads().at(0).tid);
  EXPECT_TRUE(std::holds_alternative<thread_started>(whole.events({}).front().what));
  EXPECT_TRUE(std::holds_alternative<thread_ended>(whole.events({}).back().what));

  ASSERT_EQ(run(record({"--last", "100", subject}), "lllq").status, quit_status);
  const history last = saved().records({});
  EXPECT_TRUE(last.range() == whole.records({}).last(100).range());
  EXPECT_TRUE(std::ranges::equal(last, whole.records({}).last(100)));
}

TEST_P(recording_by_source, adds_schedule_records_only_if_asked) {
  for (const bool asked : {false, true}) {
    process recorder(record({asked ? "--sched" : "-q", subject}));
    const pid_t program = ask_pid(recorder);
    await([program] { return status_field(program, "State")[0] == 'S'; });
    ASSERT_EQ(recorder.finish().status, 0);
    EXPECT_EQ(std::ranges::count(saved().records({}), record_type::departs, &bts::record::type) > 0,
              asked);
  }
}

TEST_F(recording, times_each_call_only_if_asked) {
  source = "translate";
  for (const bool asked : {false, true}) {
    ASSERT_EQ(run(record({asked ? "--time-calls" : "-q", subject}), "lq").status, quit_status);
    const trace_file file = saved();
    const std::vector<time_mark> marks = times_of(file, {}).marks();
    const auto calls = std::ranges::count_if(file.records({}), [](const bts::record& made) {
      return made.is_branch() && made.kind() >= branch_kind::call;
    });
    EXPECT_FALSE(marks.empty());
    EXPECT_GT(calls, 0);
    EXPECT_EQ(std::ranges::count(marks, true, &time_mark::is_at_branch), asked ? calls : 0);
  }
}

TEST_P(recording_by_source, explains_a_crash_by_itself) {
  for (const char* mode : {"-q", "--all"}) {
    const ending ended = run(record({mode, subject}), "c");
    EXPECT_EQ(ended.status, 128 + SIGSEGV);
    EXPECT_EQ(ended.out, "");
    EXPECT_THAT(ended.err, testing::ContainsRegex("SIGSEGV.*call_through_null"));
    EXPECT_EQ(saved().records({})[0].to(), 0U);
  }
}

TEST_P(recording_by_source, keeps_the_ring_of_a_program_that_is_killed) {
  process recorder(record({subject}));
  recorder.send("l");
  kill(ask_pid(recorder), SIGKILL);
  EXPECT_EQ(recorder.finish().status, 128 + SIGKILL);
  EXPECT_EQ(hottest_count(saved()), loop_branches);
}

// Keeping the 600 would take over 2 MiB.
TEST_P(recording_by_source, holds_no_memory_for_processes_that_have_ended) {
  const char* mode = source == "step" ? "--all" : "--last=64k";
  process recorder(record({mode, subject}), [] {
    // The sanitizer would keep what is freed.
    setenv("ASAN_OPTIONS", "quarantine_size_mb=0:thread_local_quarantine_size_kb=0", 1);
  });
  const auto kib_after = [&recorder](std::size_t scores_of_children) {
    while (scores_of_children-- > 0) {
      recorder.send("f");
      ask_pid(recorder);
    }
    return std::stol(status_field(recorder.pid(), "RssAnon"));
  };
  const long warm = kib_after(5);
#ifdef __SANITIZE_ADDRESS__
  constexpr long most_kib = 4096;  // It pads each allocation, and keeps a stack trace for it.
#else
  constexpr long most_kib = 1400;
#endif
  EXPECT_LT(kib_after(30) - warm, most_kib);
  ASSERT_EQ(recorder.finish().status, 0);
  const trace_file file = saved();
  ASSERT_EQ(file.threads().size(), 701U);
  for (const thread_info& thread : file.threads()) ASSERT_GE(file.records(thread.id).size(), 10U);
}

TEST_P(recording_by_source, lets_a_daemon_go_unless_told_to_wait) {
  process leaving(record({subject}));
  leaving.send("d");
  EXPECT_EQ(leaving.await_change(), W_EXITCODE(5, 0));
  EXPECT_EQ(status_field(ask_pid(leaving), "TracerPid"), "0");
  EXPECT_THAT(leaving.finish().err, HasSubstr("--wait"));
  EXPECT_TRUE(std::get<thread_ended>(saved().events(thread_id{1}).back().what).detached);

  EXPECT_EQ(run(record({"--wait", subject}), "dlq").status, 5);
  EXPECT_GT(saved().records(thread_id{1}).size(), loop_branches);
}

TEST_P(recording_by_source, a_full_disk_does_the_program_no_harm) {
  path = "/dev/full";
  for (const char* mode : {"-q", "--all"}) {
    const ending ended = run(record({mode, subject}), "lflpq");
    EXPECT_EQ(ended.status, 125);
    EXPECT_EQ(ended.out, "pong\n");
    EXPECT_THAT(ended.err, HasSubstr("cannot write /dev/full: No space left on device"));
  }
}

TEST_F(recording, a_trace_that_cannot_be_finished_keeps_its_whole_chunks_or_the_old_trace) {
  const auto limit_file_size = [] {
    const rlimit size{8192, 8192};
    setrlimit(RLIMIT_FSIZE, &size);
  };
  put_contents(path, "old");
  EXPECT_EQ(run(record({subject}), "fffff", limit_file_size).status, 125);
  EXPECT_EQ(contents_of(path), "old");

  const ending ended = run(record({"--all", subject}), "fffffp", limit_file_size);
  EXPECT_EQ(ended.status, 125);
  EXPECT_EQ(ended.out, "pong\n");
  EXPECT_THAT(ended.err, HasSubstr("File too large"));
  const auto file = trace_file::open(path);
  ASSERT_TRUE(file);
  EXPECT_GE(file->records(thread_id{1}).size(), 10U);
  EXPECT_THAT(file->damage(), testing::Contains(HasSubstr("truncated")));
}

TEST_F(recording, a_recorder_that_is_killed_leaves_a_trace_that_says_so) {
  process recorder(record({"--all", subject}));
  recorder.send("f");
  ask_pid(recorder);
  kill(recorder.pid(), SIGKILL);
  recorder.await_change();
  const auto file = trace_file::open(path);
  ASSERT_TRUE(file);
  EXPECT_EQ(file->run().end, run_end::unknown);
  EXPECT_GE(file->records(thread_id{1}).size(), 10U);
  EXPECT_THAT(file->damage(), testing::Contains(HasSubstr("truncated")));
}

TEST_F(recording, copies_a_jit_map_but_follows_no_link) {
  put_contents(folder / "secret", "1000 10 secret\n");
  for (const bool is_link : {false, true}) {
    process recorder(record({subject}));
    const pid_t program = ask_pid(recorder);
    const std::string map = "/tmp/perf-" + std::to_string(program) + ".map";
    put_contents(map, "1000 10 compiled\n");
    if (is_link) {
      remove(map.c_str());
      ASSERT_EQ(symlink((folder / "secret").c_str(), map.c_str()), 0);
    }
    const ending ended = recorder.finish();
    remove(map.c_str());
    EXPECT_EQ(saved().jit_map(program), is_link ? "" : "1000 10 compiled\n");
    EXPECT_EQ(ended.err.find(map) != std::string::npos, is_link) << ended.err;
  }
}

}  // namespace
}  // namespace bts::test
