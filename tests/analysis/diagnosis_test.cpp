// SPDX-License-Identifier: MIT
// Diagnoses of traces that have no evidence, as those of the first release have none. tests/views
// has the failures of real programs.
#include <csignal>
#include <random>

#include <gtest/gtest.h>

#include <bts/diagnosis.hpp>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

class diagnoses : public testing::Test {
 protected:
  static constexpr std::uint64_t outer = 0x1000, work = 0x1100, handler = 0x1200, aborts = 0x1300,
                                 exits = 0x1400, throws = 0x1500;

  diagnoses() {
    run.map(outer, outer + 0x1000);
    for (const char* line : {"1000 100 outer", "1100 100 work", "1200 100 handler",
                             "1300 100 abort", "1400 100 exit", "1500 100 __cxa_throw"})
      run.name(line);
    call(outer + 0x10, work);
  }

  void call(std::uint64_t from, std::uint64_t to) { run.go(from, to, branch_kind::call); }
  void fault_in_work() {
    run.happen(signal_delivered{SIGSEGV, SEGV_MAPERR, 8, work + 0x20, handler});
  }
  void die(int signal, std::uint64_t pc) {
    run.happen(signal_delivered{signal, SI_TKILL, 0, pc});
    run.happen(thread_ended{.pc = pc, .wait_status = signal});
  }

  // "KIND in CULPRIT: MACHINERY... | STACK..."
  std::string summary() {
    resolver code = run.make_resolver();
    const diagnosis found = diagnosis::of(code, only_thread);
    const clue* culprit = found.find(clue_role::culprit);
    std::string text = std::string(name(found.kind())) + " in ";
    text += (culprit ? culprit->at->function->name : "?") + ":";
    for (const backtrace_frame* frame : found.machinery()) text += " " + frame->at->function->name;
    text += " |";
    for (const backtrace_frame* frame : found.stack()) text += " " + frame->at->function->name;
    steps = found.steps().range().total;
    return text;
  }

  built_trace run;
  sequence_number steps = 0;
};

TEST_F(diagnoses, go_back_to_the_fault_behind_a_handler) {
  fault_in_work();
  call(handler + 0x10, aborts);
  die(SIGABRT, aborts + 0x10);
  EXPECT_EQ(summary(), "null_access in work: abort handler | work outer");
  EXPECT_EQ(steps, 1);
}

TEST_F(diagnoses, do_not_blame_a_fault_that_was_mended) {
  fault_in_work();
  run.go(handler + 0x10, outer + 0xf0, branch_kind::ret);
  run.happen(signal_returned{outer + 0xf7, work + 0x20});
  call(work + 0x30, exits);
  run.happen(thread_ended{.pc = exits + 0x10, .wait_status = 3 << 8, .ended_process = true});
  EXPECT_EQ(summary(), "exit in work: exit | work outer");
}

TEST_F(diagnoses, name_the_reason_for_an_abort) {
  call(work + 0x10, throws);
  call(throws + 0x10, aborts);
  die(SIGABRT, aborts + 0x10);
  EXPECT_EQ(summary(), "uncaught_exception in work: abort __cxa_throw | work outer");
  EXPECT_EQ(steps, 2);
}

TEST_F(diagnoses, do_not_blame_a_throw_that_a_signal_from_outside_struck) {
  call(work + 0x10, throws);
  die(SIGTERM, throws + 0x10);
  EXPECT_EQ(summary(), "signal in work: | __cxa_throw work outer");
}

TEST_F(diagnoses, do_not_blame_exit_for_an_abort_within_it) {
  call(work + 0x10, exits);
  call(exits + 0x10, handler);
  call(handler + 0x10, aborts);
  die(SIGABRT, aborts + 0x10);
  EXPECT_EQ(summary(), "abort in handler: abort | handler exit work outer");
}

TEST_F(diagnoses, give_usable_places_whatever_the_trace_holds) {
  std::mt19937 random(5);
  const auto anywhere = [&] { return outer - 0x100 + random() % 7 * 0x100 + random() % 3 * 5; };
  std::size_t clues = 0;
  for (int count = 0; count < 400; ++count) {
    const int signal = random() % 2 == 0 ? SIGSEGV : SIGABRT;
    const auto choice = random() % 12;
    if (choice == 0) run.add(gap{});
    if (choice == 1) run.happen(signal_delivered{signal, 1, 0, anywhere(), anywhere()});
    if (choice == 2) run.happen(signal_delivered{signal, 1, 0, anywhere()});
    if (choice == 3) run.happen(signal_returned{anywhere(), anywhere()});
    if (choice == 4) run.happen(thread_ended{anywhere(), false, 101 << 8, true});
    if (choice > 4) run.go(anywhere(), anywhere(), static_cast<branch_kind>(random() % 7));

    resolver code = run.make_resolver();
    std::vector<diagnosis> all = diagnose_run(code, 1);
    all.push_back(diagnosis::at(code, only_thread, random() % (run.now() + 2)));
    for (const diagnosis& found : all) {
      for (const backtrace_frame* frame : found.stack()) ASSERT_NE(frame->at, nullptr);
      for (const clue* fact : found.clues()) ASSERT_LE(fact->sequence.value_or(0), run.now());
      clues += found.clues().size();
    }
  }
  EXPECT_GT(clues, 400);
}

}  // namespace
}  // namespace bts::test
