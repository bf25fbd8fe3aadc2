// SPDX-License-Identifier: MIT
// Tracing under limits, in sandboxes, and where only another source can do it.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <gmock/gmock.h>

#include "sources/harness.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

using ::testing::HasSubstr;

// Runs a part of a test in a process of its own, which it may confine for good.
void in_child(const std::function<void()>& part) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      part();
    } catch (const std::exception& failure) {
      ADD_FAILURE() << failure.what();
    }
    fflush(stdout);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void set_limit(int resource, rlim_t amount) {
  const rlimit limit{amount, amount};
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

void expect_translated(const session& traced) {
  for (const thread_info& thread : traced.threads()) {
    EXPECT_EQ(thread.source, source_kind::translate);
    EXPECT_LE(must(traced.counters(thread.id)).single_steps, 20U);
  }
  expect_whole_trace(traced);
}

void run_limited(int resource, rlim_t amount) {
  session traced = must(session::launch(
      {{subject_program("limited"), std::to_string(resource), std::to_string(amount)}}));
  EXPECT_EQ(run_to_end(traced), 0);
  EXPECT_EQ(traced.threads().size(), 83U);
  expect_translated(traced);
}

TEST(limits, of_the_program_neither_fail_it_nor_force_stepping) {
  run_limited(RLIMIT_AS, 64 << 20);
  run_limited(RLIMIT_NOFILE, 16);
  run_limited(RLIMIT_FSIZE, 0);
}

TEST(limits, on_the_size_of_the_tracers_files_do_not_force_stepping) {
  in_child([] {
    set_limit(RLIMIT_FSIZE, 1 << 20);
    run_limited(RLIMIT_FSIZE, 0);
  });
}

TEST(limits, on_the_tracers_descriptors_give_an_error_and_let_it_leave) {
  in_child([] {
    set_limit(RLIMIT_NOFILE, numbered_entries("/proc/self/fd").size() + 24);
    session traced =
        must(session::launch({{"sh", "-c", "for i in $(seq 30); do sleep 1 & done; wait"}}));
    must(traced.resume_all());
    result<stop> stopped = traced.wait();
    for (; stopped; stopped = traced.wait()) {
      if (stopped->reason != stop_reason::exited)
        must(traced.resume(stopped->tid, stopped->signal));
    }
    EXPECT_EQ(stopped.error().code, error_code::limit_exceeded);
    EXPECT_THAT(stopped.error().text(), HasSubstr("ulimit -n"));
    must(traced.detach());
    int status = -1;
    waitpid(traced.pid(), &status, 0);
    EXPECT_EQ(status, 0);
    expect_whole_trace(traced);
  });
}

void refuse_ptrace_request(unsigned request) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, request, 0, 1),
                         BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EIO),
                         BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

TEST(sandboxes, that_refuse_any_one_request_give_a_whole_trace_or_name_it) {
  std::vector<unsigned> requests;
  for (unsigned number = 0; number <= PTRACE_SYSCALL; ++number) requests.push_back(number);
  for (unsigned number = PTRACE_SETOPTIONS; number <= 0x4212; ++number) requests.push_back(number);
  for (const unsigned request : requests) {
    SCOPED_TRACE(request);
    in_child([&] {
      refuse_ptrace_request(request);
      auto traced = session::launch({{subject_program("nested_signals")}});
      if (traced) {
        EXPECT_EQ(run_to_end(*traced), 0);
        expect_translated(*traced);
        return;
      }
      EXPECT_NE(request, PTRACE_GET_SYSCALL_INFO);  // gVisor's.
      EXPECT_EQ(traced.error().code, error_code::unsupported);
      EXPECT_THAT(traced.error().text(),
                  ::testing::ContainsRegex("refuses ptrace's PTRACE_.*5.13"));
      EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1);
    });
  }
}

TEST(sandboxes, like_a_containers_keep_translate_for_a_tracer_that_can_read_the_filter) {
  if (geteuid() != 0 || proc_status(getpid()).number("Seccomp") != 0) {
    GTEST_SKIP() << "reading a filter takes root, and no filter of one's own";
  }
  running_subject subject("old_doors", "container");
  session traced = must(session::attach(subject.pid()));
  subject.close_input();
  EXPECT_EQ(run_to_end(traced), 0);
  expect_translated(traced);
}

TEST(sandboxes, by_syscall_user_dispatch_keep_translate) {
  session traced = must(session::launch({{subject_program("dispatches")}}));
  EXPECT_EQ(run_to_end(traced), 0);
  expect_translated(traced);
}

TEST(fallback, is_explained_once_and_ends_at_the_next_exec) {
  const std::string narrow = subject_program("narrow");
  std::vector<notice> notices;
  session traced = must(session::launch(
      {{subject_program("narrow_exec"), "/bin/sh", "-c", narrow + "; " + narrow + "; exit 0"}},
      {.on_notice = [&](const notice& told) { notices.push_back(told); }}));
  EXPECT_EQ(traced.source(), source_kind::step);
  EXPECT_EQ(run_to_end(traced), 0);
  EXPECT_EQ(traced.source(), source_kind::translate);
  std::vector<source_kind> sources;
  for (const thread_info& thread : traced.threads()) sources.push_back(thread.source);
  EXPECT_THAT(sources,
              ::testing::ElementsAre(source_kind::translate, source_kind::step, source_kind::step));
  EXPECT_LE(must(traced.counters(thread_id{0})).single_steps, 20U);
  ASSERT_EQ(notices.size(), 1U);
  EXPECT_THAT(notices[0].text, HasSubstr("32-bit"));
  expect_whole_trace(traced);
}

}  // namespace
}  // namespace bts::testing
