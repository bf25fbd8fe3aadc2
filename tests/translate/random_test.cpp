// SPDX-License-Identifier: MIT
// Random programs give the same records under `translate` as under `step`, and wherever in the
// code cache a thread is stopped, it shows registers that it also has when stepped.
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "sources/translate/layout.hpp"
#include "support/errors.hpp"
#include "translate/random_program.hpp"
#include "translate/subject_run.hpp"

namespace bts::testing {
namespace {

using machine_state = std::array<std::uint64_t, 19>;

machine_state state_of(const registers& r) {
  constexpr std::uint64_t resume_flag = 0x10000;
  return {r.rip,
          r.rax,
          r.rbx,
          r.rcx,
          r.rdx,
          r.rsi,
          r.rdi,
          r.rbp,
          r.rsp,
          r.r8,
          r.r9,
          r.r10,
          r.r11,
          r.r12,
          r.r13,
          r.r14,
          r.r15,
          r.gs_base,
          r.eflags & ~resume_flag};
}

class random_programs : public ::testing::TestWithParam<unsigned> {
 protected:
  [[nodiscard]] virtual std::string text() const { return random_program(GetParam()); }

  void SetUp() override {
    std::ofstream(path_ + ".s") << text();
    const char* placement = GetParam() % 3 == 0 ? " -static -no-pie " : " -static-pie ";
    const std::string build =
        std::string(BTS_C_COMPILER) + placement + "-nostdlib -o " + path_ + " " + path_ + ".s";
    ASSERT_EQ(std::system(build.c_str()), 0);
    symbols_ = symbols_of(path_);
  }

  void TearDown() override {
    if (HasFailure()) return;
    unlink(path_.c_str());
    unlink((path_ + ".s").c_str());
  }

  static bool times_calls() { return GetParam() % 5 == 1; }

  // Stopped at the label `ready`.
  session start(source_kind source, std::uint64_t cache_bytes = 1 << 20) {
    session traced = must(session::launch(
        {{path_}, std::nullopt, fix_addresses}, {.source = source, .code_cache_bytes = cache_bytes},
        times_calls() ? time_detail::calls : time_detail::sampled));
    tid_ = traced.pid();
    thread_ = thread_id{0};
    base_ = must(traced.get_registers(tid_)).rip - symbols_.at("_start");
    run_to_breakpoint(traced, base_ + symbols_.at("ready"));
    return traced;
  }

  // The same as a child, which runs shared translations unless it has a breakpoint.
  session start_as_child() {
    session traced =
        must(session::launch({{subject_program("parent"), "1", path_}, std::nullopt, fix_addresses},
                             {.source = source_kind::translate, .stop_at_exec = true}));
    stop last;
    while (last.reason != stop_reason::executed) {
      must(traced.resume_all());
      last = must(traced.wait());
    }
    tid_ = last.tid;
    thread_ = last.thread;
    while (must(traced.get_registers(tid_)).rip != base_ + symbols_.at("ready")) {
      must(traced.step(tid_));
      must(traced.wait());
    }
    return traced;
  }

  [[nodiscard]] bool in_handler(std::uint64_t pc) const {
    return pc - base_ >= symbols_.at("handlers") && pc - base_ < symbols_.at("handlers_end");
  }

  [[nodiscard]] std::vector<record> outside_handlers(const session& traced) const {
    std::vector<record> records = records_since_exec(traced, thread_);
    std::erase_if(records,
                  [&](const record& made) { return made.is_branch() && in_handler(made.from()); });
    return records;
  }

  std::vector<record> step_through() {
    session traced = start(source_kind::step);
    for (stop last; last.reason != stop_reason::exited; last = must(traced.wait())) {
      states_.insert(state_of(must(traced.get_registers(traced.pid()))));
      must(traced.step(traced.pid(), last.signal));
    }
    return outside_handlers(traced);
  }

  // Behind the library's back, steps a few instructions into the cache. Returns the wait status.
  int creep(session& traced, pid_t tid) {
    int status = 0;
    waitpid(tid, &status, __WALL);
    for (unsigned steps = random_() % 24;
         steps > 0 && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP; --steps) {
      registers regs;
      ptrace(PTRACE_GETREGS, tid, 0, &regs);
      const bool at_system_call = (ptrace(PTRACE_PEEKTEXT, tid, regs.rip, 0) & 0xffff) == 0x050f;
      if (regs.gs_base == 0 || at_system_call) break;
      // The arena begins at a multiple of 4 GiB.
      steps_in_shared_code_ += regs.rip >> 32 != regs.gs_base >> 32 ? 1 : 0;
      // So that threads are also stopped on their way out of the mailbox.
      const std::uint64_t question = regs.gs_base + offsetof(translate::control_block, question);
      if (static_cast<std::uint32_t>(ptrace(PTRACE_PEEKDATA, tid, question, 0)) != 0 &&
          random_() % 4 == 0) {
        EXPECT_FALSE(must(traced.wait_once()));
        ++answers_;
        steps = 1 + random_() % 24;
      }
      ptrace(PTRACE_SINGLESTEP, tid, 0, 0);
      waitpid(tid, &status, __WALL);
    }
    return status;
  }

  stop run_a_little(session& traced, int signal) {
    const pid_t tid = tid_;
    // A system call or a fault would otherwise be interrupted for ever.
    const std::uint64_t pc = must(traced.get_registers(tid)).rip;
    if (std::exchange(last_pc_, pc) == pc) {
      must(traced.step(tid, signal));
      return must(traced.wait());
    }
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    must(traced.resume(tid, signal));
    const int status = creep(traced, tid);
    must(traced.interrupt(tid));
    const auto stopped = must(traced.handle(tid, status));
    return stopped ? *stopped : must(traced.wait());
  }

  void disturb_to_the_end(session& traced, const std::vector<record>& expected) {
    std::size_t checked = 0;
    for (stop last; last.reason != stop_reason::exited;) {
      const registers regs = must(traced.get_registers(tid_));
      int signal = last.signal;
      if (!in_handler(regs.rip)) {
        ASSERT_TRUE(states_.contains(state_of(regs)))
            << "at " << hex(regs.rip - base_) << " in " << path_;
        ++checked;
        if (signal == 0 && random_() % 16 == 0) signal = SIGUSR1;
      }
      last = run_a_little(traced, signal);
    }
    EXPECT_GT(checked, states_.size() / 24);
    // A stamp takes up most of the steps that lead to the mailbox.
    EXPECT_EQ(first_difference(outside_handlers(traced), expected), "");
  }

  const std::string path_ = ::testing::TempDir() + "bts-random-" + std::to_string(getpid());
  std::map<std::string, std::uint64_t> symbols_;
  pid_t tid_ = 0;
  thread_id thread_{};
  unsigned steps_in_shared_code_ = 0;
  std::uint64_t base_ = 0;
  std::uint64_t last_pc_ = 0;
  std::set<machine_state> states_;
  unsigned answers_ = 0;
  std::mt19937 random_{GetParam()};
};

TEST_P(random_programs, run_as_when_stepped) {
  const std::vector<record> expected = step_through();
  ASSERT_GT(expected.size(), 16U);

  session undisturbed = start(source_kind::translate);
  EXPECT_EQ(run_to_end(undisturbed), 0);
  EXPECT_EQ(first_difference(outside_handlers(undisturbed), expected), "");

  // A small cache has small regions, which end in odd places, and is flushed often.
  session disturbed = start(source_kind::translate, GetParam() % 2 == 0 ? 1 << 16 : 1 << 20);
  disturb_to_the_end(disturbed, expected);

  session child = start_as_child();
  disturb_to_the_end(child, expected);
  EXPECT_GT(steps_in_shared_code_, 0U);
  EXPECT_TRUE(answers_ > 0 || times_calls());
  run_to_end(child);
}

class random_sequences : public random_programs {
 protected:
  [[nodiscard]] std::string text() const override { return random_sequence_program(GetParam()); }

  // The place of an abort may be one instruction early, so each state also counts for the last pc.
  std::vector<record> step_through_round() {
    session traced = start(source_kind::step);
    registers regs = must(traced.get_registers(tid_));
    do {
      const std::uint64_t last_pc = regs.rip;
      must(traced.step(tid_));
      must(traced.wait());
      regs = must(traced.get_registers(tid_));
      machine_state state = state_of(regs);
      states_.insert(state);
      state[0] = last_pc;
      states_.insert(state);
    } while (regs.rip != base_ + symbols_.at("ready"));
    return oldest_first(traced.records(thread_));
  }

  // Shares a processor with the program, and keeps waking up there.
  [[nodiscard]] std::jthread start_rival() const {
    return std::jthread([tid = tid_](const std::stop_token& over) {
      cpu_set_t one;
      CPU_ZERO(&one);
      CPU_SET(sched_getcpu(), &one);
      sched_setaffinity(0, sizeof one, &one);
      sched_setaffinity(tid, sizeof one, &one);
      while (!over.stop_requested()) usleep(20);
    });
  }
};

// The kernel aborts it when it preempts the thread, and the tracer at the end of a lap.
TEST_P(random_sequences, are_aborted_in_states_that_they_have_when_stepped) {
  const std::vector<record> round = step_through_round();
  session traced = start(source_kind::translate);
  must(traced.add_breakpoint(tid_, base_ + symbols_.at("aborted")));
  const std::jthread rival = start_rival();
  constexpr unsigned aborts = 60;
  sequence_number round_began = 0;
  for (unsigned count = 0; count < aborts; ++count) {
    must(traced.resume(tid_));
    ASSERT_EQ(must(traced.wait()).reason, stop_reason::breakpoint);
    registers regs = must(traced.get_registers(tid_));
    regs.rip = std::get<rseq_aborted>(traced.events(thread_).back().what).from;
    ASSERT_TRUE(states_.contains(state_of(regs))) << "at " << hex(regs.rip - base_) << " " << path_;

    const history made = traced.records(thread_);
    const sequence_number total = made.range().total;
    for (std::size_t age = 0; age < std::min(total - round_began, 2 * round.size()); ++age)
      ASSERT_EQ(made[age], round[(total - 1 - age - round_began) % round.size()]);
    round_began = total + 1;
  }
  EXPECT_LE(must(traced.counters(thread_)).single_steps, aborts);
  expect_whole_trace(traced);
}

unsigned seed_count() {
  const char* asked = std::getenv("BTS_TEST_SEEDS");
  return asked != nullptr ? std::stoul(asked) : 30;
}

INSTANTIATE_TEST_SUITE_P(seeded, random_programs, ::testing::Range(0U, seed_count()));
INSTANTIATE_TEST_SUITE_P(seeded, random_sequences, ::testing::Range(0U, seed_count() / 2));

}  // namespace
}  // namespace bts::testing
