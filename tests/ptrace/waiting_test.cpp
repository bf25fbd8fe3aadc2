// SPDX-License-Identifier: MIT
// The waits keep glibc's meaning while threads are recorded.
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <functional>
#include <thread>
#include <tuple>

#include "ptrace/plain_tracer.hpp"
#include "ptrace/routines.hpp"
#include "sources/harness.hpp"

namespace bts::testing {
namespace {

// Several laps of the translator's buffer, each of which ends in a stop of ours.
constexpr std::uint64_t long_count = 3'000'000;

void count_down_at_length() {
  count_down(long_count);
}

TEST(waits, all_give_the_tracers_stop_and_none_of_ours) {
  const traced_child child([] {
    for (;;) count_down(20'000);
  });
  child.start_ring();
  const pid_t tid = child.tid;
  const unique_fd handle(static_cast<int>(syscall(SYS_pidfd_open, tid, 0)));
  const auto by_waitid = [](idtype_t type, int id, int* status) {
    siginfo_t kept{};
    siginfo_t info{};
    EXPECT_EQ(bts_waitid(type, id, &kept, WSTOPPED | WNOWAIT), 0);
    EXPECT_EQ(bts_waitid(type, id, &info, WSTOPPED | WNOHANG), 0);
    EXPECT_EQ(std::tie(info.si_signo, info.si_code, info.si_pid, info.si_uid),
              std::tuple(SIGCHLD, CLD_TRAPPED, kept.si_pid, getuid()));
    *status = W_STOPCODE(info.si_status);
    return info.si_pid;
  };
  rusage usage{};
  const std::vector<std::function<pid_t(int*)>> ways{
      bts_wait,
      [&](int* status) { return bts_waitpid(0, status, 0); },
      [&](int* status) { return bts_waitpid(-getpgrp(), status, WUNTRACED | WCONTINUED); },
      [&](int* status) { return bts_wait3(status, __WALL | __WNOTHREAD, nullptr); },
      [&](int* status) { return bts_wait4(tid, status, 0, &usage); },
      [&](int* status) { return by_waitid(P_ALL, 0, status); },
      [&](int* status) { return by_waitid(P_PID, tid, status); },
      [&](int* status) { return by_waitid(P_PIDFD, handle.get(), status); }};
  for (const auto& way : ways) {
    child.resume();
    int status = 0;
    errno = EDOM;
    ASSERT_EQ(way(&status), tid);
    EXPECT_EQ(errno, EDOM);
    EXPECT_EQ(status, W_STOPCODE(SIGTRAP));
    EXPECT_EQ(child.regs().rip, word_of(count_down_end));
    EXPECT_EQ(bts_waitpid(-1, &status, WNOHANG), 0);
  }
  EXPECT_GT(usage.ru_maxrss, 0);
}

TEST(waits, fail_as_the_kernels_do) {
  const traced_child child([] { count_down(1); });
  child.start_ring();
  const auto failure = [](int answer) { return answer == -1 ? errno : 0; };
  siginfo_t info{};
  EXPECT_EQ(failure(bts_waitpid(getpid(), nullptr, 0)), ECHILD);
  EXPECT_EQ(failure(bts_waitpid(-1, nullptr, WNOWAIT)), EINVAL);
  EXPECT_EQ(failure(bts_waitid(P_ALL, 0, &info, 0)), EINVAL);
  EXPECT_EQ(failure(bts_poll(reinterpret_cast<pollfd*>(8), 1, 0)), EFAULT);
  EXPECT_EQ(child.ask(PTRACE_CONT, nullptr, 65L), -EIO);
  EXPECT_EQ(child.ask(PTRACE_INTERRUPT), -EIO);
  EXPECT_EQ(child.ask(PTRACE_LISTEN), -EIO);
  child.resume();
  EXPECT_EQ(failure(bts_waitpid(-1, reinterpret_cast<int*>(8), 0)), EFAULT);
}

// The recorded child has to get on while the tracer waits for another, behind a third one's status.
TEST(waits, for_one_child_serve_the_others_and_keep_their_statuses) {
  const traced_child early([] { _exit(3); });
  early.resume();
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const unique_fd input(ends[0]);
  const unique_fd output(ends[1]);
  const traced_child reader([&] { _exit(static_cast<int>(read(input.get(), ends, 1))); });
  const traced_child writer([&] {
    for (int round = 0; round < 1000; ++round) signal(SIGSEGV, SIG_DFL);
    if (write(output.get(), "x", 1) == 1) count_down(5);
  });
  writer.start_ring();
  writer.resume();
  EXPECT_EQ(reader.run(), W_EXITCODE(1, 0));
  EXPECT_EQ(writer.wait(), W_STOPCODE(SIGTRAP));
  EXPECT_EQ(early.wait(), W_EXITCODE(3, 0));
}

TEST(waits, work_from_an_event_loop_that_sleeps_until_sigchld) {
  sigset_t child_signal;
  sigset_t before;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  const traced_child child(count_down_at_length);
  pthread_sigmask(SIG_BLOCK, &child_signal, &before);
  child.start_ring(3, PTRACE_BTS_O_SCHED);
  child.resume();
  int status = 0;
  while (bts_waitpid(-1, &status, WNOHANG) == 0) sigwaitinfo(&child_signal, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  EXPECT_EQ(status, W_STOPCODE(SIGTRAP));
  EXPECT_EQ(child.ask(PTRACE_PEEKDATA, &rounds_done), long{long_count});
}

pid_t alarmed_child = 0;

TEST(waits, are_ended_by_a_handler_unless_it_restarts_them_but_never_by_our_sigchld) {
  struct sigaction on_child{};
  on_child.sa_handler = [](int) {};
  sigaction(SIGCHLD, &on_child, nullptr);
  const traced_child child(count_for_ever);
  alarmed_child = child.tid;
  child.start_ring();
  child.resume();
  for (const bool restarts : {false, true}) {
    struct sigaction on_alarm{};
    on_alarm.sa_handler = restarts ? +[](int) { kill(alarmed_child, SIGUSR2); } : +[](int) {};
    on_alarm.sa_flags = restarts ? SA_RESTART : 0;
    sigaction(SIGALRM, &on_alarm, nullptr);
    const itimerval often{{0, 30'000}, {0, 30'000}};
    const itimerval never{};
    setitimer(ITIMER_REAL, &often, nullptr);
    const pid_t answer = bts_waitpid(child.tid, nullptr, 0);
    EXPECT_EQ(answer < 0 ? -errno : answer, restarts ? child.tid : -EINTR);
    setitimer(ITIMER_REAL, &never, nullptr);
  }
  signal(SIGALRM, SIG_DFL);
  signal(SIGCHLD, SIG_DFL);
}

TEST(waits, of_two_tracing_threads_keep_apart) {
  const auto trace = [] {
    const traced_child child(count_down_at_length);
    child.start_ring(299);
    ASSERT_EQ(child.run(), W_STOPCODE(SIGTRAP));
    EXPECT_EQ(child.drain(), count_down_records(100));
  };
  const std::jthread other(trace);
  trace();
}

TEST(polling, gives_a_notice_at_the_watermark_and_at_the_end) {
  const traced_child child([] {
    count_down(2);
    count_for_ever();
  });
  child.start_ring(1000);
  const unique_fd ring(static_cast<int>(child.ask(PTRACE_BTS_OPEN, nullptr, 500L)));
  pollfd news{ring.get(), POLLIN, 0};
  ASSERT_EQ(child.run(), W_STOPCODE(SIGTRAP));
  EXPECT_EQ(bts_poll(&news, 1, 1), 0);

  child.resume();
  ptrace_bts_notice notice{};
  for (int round = 0; round < 3; ++round) {
    const std::uint64_t before = notice.written;
    ASSERT_EQ(bts_poll(&news, 1, -1), 1);
    EXPECT_EQ(news.revents, POLLIN);
    ASSERT_EQ(read(ring.get(), &notice, sizeof notice), long{sizeof notice});
    EXPECT_GE(notice.written, before + 500);
  }
  kill(child.tid, SIGKILL);
  EXPECT_EQ(child.wait(), SIGKILL);
  ASSERT_EQ(bts_poll(&news, 1, -1), 1);
  EXPECT_EQ(news.revents, POLLIN | POLLHUP);
  ASSERT_EQ(read(ring.get(), &notice, sizeof notice), long{sizeof notice});
  EXPECT_EQ(notice.status, unsigned{PTRACE_BTS_EXITED});
  EXPECT_EQ(bts_poll(&news, 1, 0), 0);
  EXPECT_EQ(read(ring.get(), &notice, sizeof notice), 0);
}

}  // namespace
}  // namespace bts::testing
