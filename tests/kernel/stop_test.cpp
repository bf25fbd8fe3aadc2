// SPDX-License-Identifier: MIT
// The SIGNAL stop, and the ways in which tracing ends.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include <gtest/gtest.h>

#include "tracee.hpp"

namespace bts::kernel_test {
namespace {

// Drains at each stop of ours, passing its signal on, until the next SIGTRAP.
entries collect(tracee& child) {
  entries records;
  for (int stop = 0; stop != SIGTRAP;) {
    stop = child.run(stop);
    if (stop != SIGTRAP) {
      EXPECT_EQ(stop, full_signal);
      EXPECT_EQ(child.signal_info().si_code, PTRACE_BTS_SI_CODE);
      if (testing::Test::HasFailure()) break;
    }
    for (const entry& record : child.drain()) records.push_back(record);
  }
  EXPECT_EQ(child.totals().lost, 0U);
  return records;
}

TEST(signal_stop, loses_nothing_at_any_capacity) {
  for (const std::uint32_t capacity : {1, 2, 3, 7, 64, 298, 299, 300}) {
    tracee child([] { make_calls(100); });
    child.start(trace | stop_when_full, capacity);
    EXPECT_EQ(collect(child), calls_trace(100)) << capacity;
  }
}

TEST(signal_stop, leaves_room_for_schedule_records) {
  tracee child([] { make_calls(5000); });
  child.start(trace | sched | stop_when_full, 128);
  entries records = collect(child);
  EXPECT_GT(std::erase_if(records, [](const entry& record) { return record.qualifier != 1; }), 0U);
  EXPECT_EQ(records, calls_trace(5000));
}

TEST(signal_stop, works_without_branches_and_interrupts_no_system_call) {
  tracee child([] {
    breakpoint();
    for (int nap = 0; nap < 200; ++nap) {
      if (usleep(2000) != 0) _exit(1);
    }
    breakpoint();
  });
  child.start(sched | stop_when_full, 64);
  EXPECT_GT(collect(child).size(), 64U);
}

TEST(signal_stop, leaves_a_blocked_and_pending_signal_of_the_same_number_alone) {
  tracee child([] {
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, nullptr);
    raise(full_signal);
    make_calls(100);
    sigprocmask(SIG_SETMASK, nullptr, &set);
    if (sigismember(&set, full_signal) != 1) _exit(1);
    siginfo_t info{};
    const timespec no_time{};
    if (sigtimedwait(&set, &info, &no_time) != full_signal || info.si_pid != getpid()) _exit(2);
    if (sigtimedwait(&set, &info, &no_time) != -1) _exit(3);
  });
  child.start(trace | stop_when_full, 16);
  EXPECT_EQ(collect(child), calls_trace(100));
  int stop = 0;
  while ((stop = child.run()) == full_signal) child.drain();
  EXPECT_EQ(stop, exited(0));
}

TEST(signal_stop, comes_again_after_each_record_if_no_room_is_made) {
  tracee child([] { make_calls(100); });
  child.start(trace | stop_when_full, 10);
  ASSERT_EQ(child.run(), full_signal);
  const std::uint64_t written = child.totals().written;
  for (std::uint64_t more = 1; more < 5; ++more) {
    ASSERT_EQ(child.run(), full_signal);
    EXPECT_EQ(child.totals().written, written + more);
  }
}

TEST(signal_stop, does_not_swallow_the_programs_own_signal) {
  tracee child([] {
    breakpoint();
    raise(full_signal);
  });
  child.start(trace | stop_when_full, 1000);
  ASSERT_EQ(child.run(), full_signal);
  EXPECT_EQ(child.signal_info().si_code, SI_TKILL);
  EXPECT_EQ(child.run(full_signal), killed(full_signal));
}

void branch_for_a_while() {
  breakpoint();
  for (int round = 0; round < 1000; ++round) asm volatile("");
}

TEST(signal_stop, is_withdrawn_at_detach) {
  tracee child(branch_for_a_while);
  child.start(trace | stop_when_full, 10);
  ASSERT_EQ(child.run(), full_signal);
  EXPECT_EQ(child.run(full_signal, PTRACE_DETACH), exited(0));
}

void expect_survival_of_an_unreaped_stop(bool frees_ring) {
  in_child([=] {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    in_child([=] {
      tracee child(branch_for_a_while);
      child.start(trace | stop_when_full, 10);
      child.resume();
      siginfo_t info{};
      waitid(P_PID, child.pid(), &info, WSTOPPED | WNOWAIT);
      if (frees_ring && child.configure(alloc, 0) != 0) _exit(1);
      _exit(info.si_status == full_signal ? 0 : 1);
    });
    int status = -1;
    ::wait(&status);
    EXPECT_EQ(status, 0);
  });
}

TEST(signal_stop, is_withdrawn_when_the_tracer_dies_without_having_seen_it) {
  expect_survival_of_an_unreaped_stop(false);
}

TEST(signal_stop, is_withdrawn_when_the_ring_is_freed) {
  expect_survival_of_an_unreaped_stop(true);
}

TEST(ending, a_detached_thread_that_stays_asleep_holds_nothing) {
  int never[2];
  ASSERT_EQ(pipe(never), 0);
  const pid_t sleeper = fork();
  if (sleeper == 0) _exit(static_cast<int>(read(never[0], never, 1)));
  in_child([sleeper] {
    const ptrace_bts_config config{4096, trace | sched | alloc};
    ptrace(PTRACE_ATTACH, sleeper, 0, 0);
    waitpid(sleeper, nullptr, 0);
    EXPECT_EQ(syscall(SYS_ptrace, PTRACE_BTS_CONFIG, sleeper, &config, sizeof config), 16);
    ptrace(PTRACE_CONT, sleeper, 0, 0);
    while (read_file("/proc/" + std::to_string(sleeper) + "/stat").find(") S ") ==
           std::string::npos) {
      usleep(1000);
    }
  });
  EXPECT_TRUE(module_becomes_idle());
  kill(sleeper, SIGKILL);
  waitpid(sleeper, nullptr, 0);
  close(never[0]);
  close(never[1]);
}

struct victim_state {
  std::atomic<std::uint64_t> rounds;
  std::atomic<bool> traced;
};

// Does all that could expose a stray trap flag: signals, system calls, pushf and popf.
[[noreturn]] void be_victim(victim_state& state) {
  signal(SIGALRM, [](int) {});
  signal(SIGUSR2, [](int) {});
  const itimerval every_5_ms{{0, 5000}, {0, 5000}};
  setitimer(ITIMER_REAL, &every_5_ms, nullptr);
  while (true) {
    for (int round = 0; round < 50; ++round) {
      asm volatile("lea -128(%rsp), %rsp; pushf; nop; popf; lea 128(%rsp), %rsp");
    }
    if (++state.rounds % 4 == 0) raise(SIGUSR2);
    sched_yield();
  }
}

[[noreturn]] void be_tracer(pid_t victim, std::uint32_t flags, victim_state& state) {
  const ptrace_bts_config config{64 * record_size, flags | alloc, full_signal};
  int status = 0;
  if (ptrace(PTRACE_SEIZE, victim, 0, 0) != 0) _exit(1);
  ptrace(PTRACE_INTERRUPT, victim, 0, 0);
  waitpid(victim, &status, 0);
  if (syscall(SYS_ptrace, PTRACE_BTS_CONFIG, victim, &config, sizeof config) != 16) _exit(2);
  state.traced = true;
  while (WIFSTOPPED(status)) {
    syscall(SYS_ptrace, PTRACE_BTS_CLEAR, victim, 0, 0);
    ptrace(PTRACE_CONT, victim, 0, status >> 16 != 0 ? 0 : WSTOPSIG(status));
    waitpid(victim, &status, 0);
  }
  _exit(3);
}

// Returns false if `child` ends before `condition` holds.
bool lives_until(pid_t child, const std::function<bool()>& condition) {
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    if (condition()) return true;
    usleep(500);
  }
  return false;
}

TEST(ending, killing_the_tracer_at_any_moment_does_no_harm) {
  auto& state = *new (mmap(nullptr, sizeof(victim_state), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0)) victim_state;
  const pid_t victim = fork();
  if (victim == 0) be_victim(state);

  std::minstd_rand random(1);
  for (int round = 0; round < 200; ++round) {
    const std::uint32_t flags = trace | (random() & (sched | stop_when_full));
    state.traced = false;
    const pid_t tracer = fork();
    if (tracer == 0) be_tracer(victim, flags, state);
    // Now and then it dies while it is still setting up.
    if (round % 8 != 0) {
      ASSERT_TRUE(lives_until(tracer, [&] { return state.traced.load(); })) << round;
    }
    usleep(random() % 10'000);
    kill(tracer, SIGKILL);
    int status = 0;
    waitpid(tracer, &status, 0);
    ASSERT_EQ(status, SIGKILL) << round;

    const std::uint64_t goal = state.rounds + 10;
    ASSERT_TRUE(lives_until(victim, [&] { return state.rounds >= goal; })) << round;
  }
  // With no tracee left, nothing can be stepping the victim.
  EXPECT_TRUE(module_becomes_idle());
  kill(victim, SIGKILL);
  waitpid(victim, nullptr, 0);
}

TEST(ending, the_module_unloads_only_when_unused_and_then_requests_are_unknown) {
  tracee child(breakpoint);
  child.start(trace, 10);
  const auto unload = [] { return syscall(SYS_delete_module, "ptrace_bts", 0) == 0 ? 0 : errno; };
  EXPECT_EQ(unload(), EWOULDBLOCK);
  const long descriptor = child.request(PTRACE_BTS_OPEN);
  child.configure(alloc, 0);
  EXPECT_EQ(unload(), EWOULDBLOCK);
  close(static_cast<int>(descriptor));
  ASSERT_TRUE(module_becomes_idle());
  ASSERT_EQ(unload(), 0);

  for (long number = PTRACE_BTS_CONFIG; number <= PTRACE_BTS_OPEN; ++number) {
    EXPECT_EQ(child.request(number), -EIO);
  }
  const char* path = getenv("BTS_MODULE");
  ASSERT_NE(path, nullptr);
  const std::string image = read_file(path);
  ASSERT_EQ(syscall(SYS_init_module, image.data(), image.size(), ""), 0);
  EXPECT_EQ(child.request(PTRACE_BTS_SIZE), -ESRCH);
}

}  // namespace
}  // namespace bts::kernel_test
