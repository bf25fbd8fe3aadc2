// SPDX-License-Identifier: MIT
// The ways in which the recording of a thread ends.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include <bts/requests.hpp>

#include "ptrace/plain_tracer.hpp"
#include "ptrace/routines.hpp"
#include "sources/harness.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

// A word that a child and its tracer both see.
std::atomic<int>& shared_flag() {
  static void* const page =
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return *static_cast<std::atomic<int>*>(page);
}

void spin_until_flag_is(int wanted) {
  while (shared_flag() != wanted) continue;
}

void serve_until_flag_is(int wanted) {
  while (shared_flag() != wanted) bts_poll(nullptr, 0, 1);
}

TEST(detaching, leaves_nothing_of_ours_and_the_ring_readable) {
  shared_flag() = 0;
  const traced_child child([] {
    count_down(10);
    spin_until_flag_is(1);
  });
  child.start_ring();
  const mapped_ring mapped = must(kernel_ring(child.tid).open());
  ASSERT_EQ(child.run(), W_STOPCODE(SIGTRAP));
  ASSERT_TRUE(child.has_code_cache());
  child.resume(0, PTRACE_DETACH);
  EXPECT_FALSE(child.has_code_cache());
  EXPECT_EQ(mapped.state().status, ring_status::detached);
  EXPECT_EQ(from_count_down(oldest_first(mapped.records())), count_down_records(10));
  shared_flag() = 1;
  EXPECT_EQ(child.wait(), 0);
}

TEST(detaching, delivers_the_signal_with_its_information) {
  const traced_child child([] {
    struct sigaction action{};
    action.sa_sigaction = [](int, siginfo_t* info, void*) { _exit(info->si_int); };
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGUSR2, &action, nullptr);
    sigqueue(getpid(), SIGUSR2, {42});
  });
  child.start_ring();
  ASSERT_EQ(child.run(), W_STOPCODE(SIGUSR2));
  EXPECT_EQ(child.run(SIGUSR2, PTRACE_DETACH), W_EXITCODE(42, 0));
}

TEST(detaching, and_attaching_again_leaves_a_sleep_undisturbed) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const unique_fd input(ends[0]);
  const unique_fd output(ends[1]);
  const traced_child child([&] {
    char byte = 0;
    _exit(read(input.get(), &byte, 1) == 1 ? byte : 1);
  });
  child.resume(0, PTRACE_DETACH);
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(child.ask(PTRACE_ATTACH), 0);
    ASSERT_EQ(child.wait(), W_STOPCODE(SIGSTOP));
    child.start_ring();
    child.resume();
    while (scheduler_state(child.tid) != 'S') bts_poll(nullptr, 0, 1);
    kill(child.tid, SIGSTOP);
    ASSERT_EQ(child.wait(), W_STOPCODE(SIGSTOP));
    child.resume(0, PTRACE_DETACH);
    EXPECT_FALSE(child.has_code_cache());
  }
  ASSERT_EQ(write(output.get(), "*", 1), 1);
  EXPECT_EQ(child.wait(), W_EXITCODE('*', 0));
}

TEST(killing, at_any_moment_is_reported_and_leaves_a_whole_ring) {
  std::minstd_rand random(1);
  for (int round = 0; round < 60; ++round) {
    const bool stops_at_exit = round % 2 == 0;
    const traced_child child(count_for_ever, false, stops_at_exit ? PTRACE_O_TRACEEXIT : 0);
    child.start_ring(300);
    const mapped_ring mapped = must(kernel_ring(child.tid).open());
    std::jthread killer([&, delay = random() % 3000] {
      usleep(delay);
      kill(child.tid, SIGKILL);
    });
    // If the kill comes first, this fails or ends the exit stop.
    child.ask(PTRACE_CONT);
    int status = child.wait();
    if (WIFSTOPPED(status)) {
      ASSERT_TRUE(stops_at_exit);
      ASSERT_EQ(status >> 16, PTRACE_EVENT_EXIT);
      EXPECT_EQ(child.regs().gs_base, 0U);
      status = child.run();
    }
    ASSERT_EQ(status, SIGKILL);
    EXPECT_EQ(mapped.state().status, ring_status::exited);
    const std::vector<record> held = from_count_down(oldest_first(mapped.records()));
    EXPECT_TRUE(std::equal(held.begin(), held.end(), count_down_records(101).begin()));
  }
}

TEST(killing, takes_back_a_stop_that_was_not_waited_for) {
  const traced_child child([] { count_down(1); });
  child.start_ring();
  child.resume();
  siginfo_t info{};
  ASSERT_EQ(bts_waitid(P_PID, child.tid, &info, WSTOPPED | WNOWAIT), 0);
  ASSERT_EQ(child.ask(PTRACE_KILL), 0);
  EXPECT_EQ(child.wait(), SIGKILL);
}

TEST(ending_tracer, lets_a_thread_in_the_code_cache_run_on) {
  for (const bool seizes : {false, true}) {
    shared_flag() = 0;
    const traced_child child([] {
      shared_flag() = 1;
      spin_until_flag_is(2);
    });
    child.resume(SIGSTOP, PTRACE_DETACH);
    ASSERT_EQ(bts_waitpid(child.tid, nullptr, WUNTRACED), child.tid);
    std::thread([&] {
      ASSERT_EQ(child.ask(seizes ? PTRACE_SEIZE : PTRACE_ATTACH), 0);
      (void)child.wait();
      child.start_ring();
      kill(child.tid, SIGCONT);
      child.resume();
      while (child.wait() != W_STOPCODE(SIGCONT)) child.resume();
      child.resume();
      serve_until_flag_is(1);
    }).join();
    EXPECT_FALSE(child.has_code_cache());
    shared_flag() = 2;
    EXPECT_EQ(child.wait(), 0);
  }
}

// A lower limit on the address space makes the code cache shrink, for which all must leave it.
TEST(halting_others, shows_the_tracer_no_stop) {
  for (const bool seizes : {false, true}) {
    shared_flag() = 0;
    const traced_child child(
        [] {
          std::thread other([] {
            shared_flag() = 1;
            spin_until_flag_is(2);
          });
          spin_until_flag_is(1);
          rlimit before{};
          getrlimit(RLIMIT_AS, &before);
          const rlimit lower{1 << 30, before.rlim_max};
          // A sanitizer could do nothing under it.
          setrlimit(RLIMIT_AS, &lower);
          setrlimit(RLIMIT_AS, &before);
          shared_flag() = 2;
          other.join();
        },
        seizes, PTRACE_O_TRACECLONE);
    child.start_ring();
    ASSERT_EQ(child.run() >> 16, PTRACE_EVENT_CLONE);
    unsigned long created = 0;
    child.ask(PTRACE_GETEVENTMSG, nullptr, &created);
    const traced_id other{static_cast<pid_t>(created)};
    (void)other.wait();
    other.start_ring();
    other.resume();
    child.resume();
    EXPECT_EQ(other.wait(), 0);
    EXPECT_EQ(child.wait(), 0);
  }
}

TEST(exec_by_a_thread, takes_its_ring_along_and_ends_that_of_the_leader) {
  const std::string program = labelled_program("loops");
  for (const long options : {0, int{PTRACE_O_TRACEEXEC}}) {
    for (const bool successor_has_ring : {true, false}) {
      const traced_child child(
          [&] { std::thread([&] { execl(program.c_str(), "", nullptr); }).join(); }, false,
          PTRACE_O_TRACECLONE | options);
      child.start_ring(100);
      const mapped_ring leader = must(kernel_ring(child.tid).open());
      ASSERT_EQ(child.run() >> 16, PTRACE_EVENT_CLONE);
      unsigned long created = 0;
      child.ask(PTRACE_GETEVENTMSG, nullptr, &created);
      const traced_id other{static_cast<pid_t>(created)};
      (void)other.wait();
      if (successor_has_ring) other.start_ring(200);
      child.resume();
      other.resume();

      ASSERT_EQ(child.wait(), W_STOPCODE(SIGTRAP | (options ? PTRACE_EVENT_EXEC << 8 : 0)));
      EXPECT_EQ(leader.state().status, ring_status::exited);
      const auto kept = kernel_ring(child.tid).status();
      EXPECT_EQ(kept ? kept->records : 0, successor_has_ring ? 200U : 0U);
      EXPECT_EQ(child.run(), 0);
    }
  }
}

TEST(many_children, leave_no_descriptor_behind) {
  const auto run_one = [] {
    const traced_child child([] { count_down(1); });
    child.start_ring();
    child.run();
    EXPECT_EQ(child.run(), 0);
    return numbered_entries("/proc/self/fd").size();
  };
  const std::size_t after_first = run_one();
  for (int round = 0; round < 5; ++round) EXPECT_EQ(run_one(), after_first);
}

TEST(crash, leaves_each_thread_its_exit_stop) {
  const tracer_style style{"exits", false, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT};
  for (int round = 0; round < 10; ++round) {
    const followed_run run =
        follow({subject_program("crashes_while_busy"), "/proc"}, style, recording::last_branches);
    ASSERT_TRUE(WIFSIGNALED(run.status));
    ASSERT_GT(run.threads.size(), 1U);
    for (const followed_thread& thread : run.threads) EXPECT_EQ(thread.exit_stops, 1) << round;
  }
}

}  // namespace
}  // namespace bts::testing
