// SPDX-License-Identifier: MIT
// The cases of the call-stack walker that are hard to get from a real program; tests/views has
// the others.
#include <csignal>
#include <random>

#include <gtest/gtest.h>

#include <bts/call_stack.hpp>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

constexpr std::uint64_t a = 0x1000, b = 0x1100, c = 0x1200, d = 0x1300;

// Writes "a(b()c(!))": a calls b and c, and c is unwound. A suspended frame ends in ~, a lost one
// in ?, and a tail call begins with >.
class transcript final : public call_observer {
 public:
  void on_enter(call_stack stack, sequence_number, bool) override {
    EXPECT_EQ(stack.size(), ++depth);
    if (stack.back().origin == frame_origin::tail_call) text += '>';
    text += (stack.back().entry->function ? stack.back().entry->function->name : "_") + "(";
  }
  void on_leave(call_stack stack, sequence_number, frame_end why) override {
    constexpr const char* marks[] = {"", "!", "~", "?", ""};
    EXPECT_EQ(stack.size(), depth--);
    text += marks[static_cast<int>(why)] + std::string(")");
  }
  void on_branch(call_stack stack, const resolved_branch&) override { EXPECT_FALSE(stack.empty()); }

  std::string text;
  std::size_t depth = 0;
};

class stacks : public testing::Test {
 protected:
  stacks() {
    run.map(a, a + 0x1000);
    for (const char* line : {"1000 100 a", "1100 100 b", "1200 100 c", "1300 100 d"})
      run.name(line);
  }

  void call(std::uint64_t from, std::uint64_t to) { run.go(from, to, branch_kind::call); }
  void ret(std::uint64_t from, std::uint64_t to) { run.go(from, to, branch_kind::ret); }
  void jump(std::uint64_t from, std::uint64_t to) { run.go(from, to, branch_kind::indirect_jump); }

  std::string walk() {
    resolver code = run.make_resolver();
    transcript seen;
    walk_calls(code, only_thread, seen);
    EXPECT_EQ(seen.depth, 0);
    return seen.text;
  }

  built_trace run;
};

TEST_F(stacks, hold_from_the_start_the_callers_that_returns_reveal) {
  ret(c + 9, b + 0x20);
  call(b + 0x30, d);
  ret(d, b + 0x35);
  ret(b + 0x40, a + 0x20);
  call(a + 0x30, c);
  EXPECT_EQ(walk(), "a(b(c()d())c())");
}

TEST_F(stacks, take_up_a_history_that_begins_in_a_signal_handler) {
  ret(c + 9, d);
  run.happen(signal_returned{d + 7, a + 0x20});
  call(a + 0x30, b);
  EXPECT_EQ(walk(), "a(d(c())b())");
}

TEST_F(stacks, end_at_a_gap_but_not_at_a_restartable_sequence) {
  call(a + 0x10, b);
  run.add(gap{gap_reason::restartable_sequence});
  call(b + 0x10, c);
  run.add(gap{gap_reason::source_lost});
  call(d + 0x10, c);
  EXPECT_EQ(walk(), "a(b(c(?)?)?)d(c())");
}

TEST_F(stacks, stay_shallow_in_an_endless_round_of_tail_calls) {
  call(a + 0x10, b);
  jump(b + 1, c);
  for (int turn = 0; turn < 2; ++turn) {
    jump(c + 1, d);
    jump(d + 1, c);
  }
  ret(c + 2, a + 0x15);
  EXPECT_EQ(walk(), "a(b(>c(>d())>c(>d())>c()))");
}

TEST_F(stacks, take_a_computed_jump_into_a_cold_part_for_no_stack_switch) {
  call(a + 0x10, b);
  jump(b + 1, c + 0x20);
  run.go(c + 0x30, b + 0x40, branch_kind::jump);
  call(b + 0x50, d);
  EXPECT_EQ(walk(), "a(b(>c()d()))");
}

TEST_F(stacks, keep_their_frames_when_the_lazy_binder_runs_twice_in_a_chain) {
  constexpr std::uint64_t binder = 0x1400;
  run.name("1400 100 _dl_runtime_resolve");
  call(a + 0x10, b);
  jump(b + 1, binder);
  jump(binder + 1, c);
  jump(c + 1, binder);
  jump(binder + 1, d);
  EXPECT_EQ(walk(), "a(b(>_dl_runtime_resolve()>c(>_dl_runtime_resolve()>d())))");
}

TEST_F(stacks, ignore_a_call_that_only_reads_its_own_address) {
  run.save(a + 0x10, {0xe8, 0, 0, 0, 0});
  call(a + 0x10, a + 0x15);
  call(a + 0x20, b);
  EXPECT_EQ(walk(), "a(b())");
}

TEST_F(stacks, follow_a_retpoline_to_its_target) {
  call(a + 0x10, b);
  call(b, b + 0x20);
  ret(b + 0x24, c);
  ret(c + 1, a + 0x15);
  EXPECT_EQ(walk(), "a(b(b()>c()))");
}

TEST_F(stacks, unwind_to_a_frame_whose_return_address_is_used) {
  call(a + 0x10, b);
  call(b + 0x20, c);
  ret(c + 1, a + 0x15);
  EXPECT_EQ(walk(), "a(b(c(!)!))");
}

TEST_F(stacks, tell_a_switch_that_comes_back_from_a_stray_return) {
  call(a + 0x10, b);
  ret(b + 9, c);
  call(c + 0x10, b);
  ret(b + 9, a + 0x15);
  resolver code = run.make_resolver();
  EXPECT_EQ(stack_after(code, only_thread, {0, 3}).last_stray_return->taken.sequence, 1);
  EXPECT_FALSE(stack_after(code, only_thread, {0, 4}).last_stray_return);
  EXPECT_EQ(walk(), "a(b(~)~)c(b(~)~)a(b())");
}

TEST_F(stacks, trust_no_function_for_ending_in_context) {
  run.name("1400 100 parse_context");
  run.name("1500 100 swapcontext");
  for (const std::uint64_t function : {0x1400, 0x1500}) {
    const sequence_number start = run.now();
    call(a + 0x10, function);
    ret(function + 9, c);
    resolver code = run.make_resolver();
    EXPECT_EQ(stack_after(code, only_thread, {start, run.now()}).last_stray_return.has_value(),
              function == 0x1400);
  }
}

TEST_F(stacks, begin_anew_for_each_goroutine_but_not_when_its_stack_grows) {
  constexpr std::uint64_t gogo = 0x1400, execute = 0x1500;
  run.name("1400 100 gogo");
  run.name("1500 100 runtime.execute");
  call(a + 0x10, execute);
  call(execute + 0x10, gogo);
  jump(gogo + 9, b);
  call(b + 0x10, c);
  call(c + 0x10, gogo);
  jump(gogo + 9, b + 0x15);
  call(b + 0x20, d);
  EXPECT_EQ(walk(), "a(runtime.execute(gogo(~)~)~)b(c(gogo(!)!)d())");
}

TEST_F(stacks, take_a_call_that_a_signal_handler_makes_up) {
  call(a + 0x10, b);
  run.happen(signal_delivered{SIGURG, 0, 0, b + 0x20, c});
  ret(c + 9, a + 0xf0);
  run.happen(signal_returned{a + 0xf7, d});
  ret(d + 9, b + 0x20);
  ret(b + 0x30, a + 0x15);
  EXPECT_EQ(walk(), "a(b(c()d()))");
}

TEST_F(stacks, nest_strictly_whatever_the_trace_holds) {
  std::mt19937 random(7);
  const auto anywhere = [&] { return a - 0x100 + random() % 6 * 0x100 + random() % 3 * 5; };
  for (int count = 0; count < 20'000; ++count) {
    const auto choice = random() % 100;
    if (choice == 0) run.add(gap{});
    if (choice == 1) run.happen(signal_delivered{SIGUSR1, 0, 0, anywhere(), anywhere()});
    if (choice == 2) run.happen(signal_returned{anywhere(), anywhere()});
    if (choice == 3) run.happen(pc_moved{anywhere(), anywhere()});
    run.go(anywhere(), anywhere(), static_cast<branch_kind>(random() % 7));
  }
  EXPECT_GT(walk().size(), 20'000);
}

}  // namespace
}  // namespace bts::test
