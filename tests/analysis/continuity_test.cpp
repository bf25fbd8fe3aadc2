// SPDX-License-Identifier: MIT
// verify() and the counts, which both rest on the straight lines between records.
#include <map>

#include <gmock/gmock.h>

#include <bts/counts.hpp>
#include <bts/verify.hpp>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class continuity : public testing::Test {
 protected:
  continuity() {
    run.map(0x1000, 0x2000);
    run.save(0x1000, {
                         0xb9, 0x03, 0x00, 0x00, 0x00,  // 1000  mov $3, %ecx
                         0xe8, 0x06, 0x00, 0x00, 0x00,  // 1005  call 1010
                         0xe2, 0xf9,                    // 100a  loop 1005
                         0x0f, 0x05,                    // 100c  syscall
                         0x0f, 0x0b,                    // 100e  ud2
                         0x90,                          // 1010  nop
                         0xc3,                          // 1011  ret
                     });
    run.happen(thread_started{.pc = 0x1000});
  }

  void run_whole_program(std::optional<int> left_out = std::nullopt) {
    const branch turn[] = {{0x1005, 0x1010}, {0x1011, 0x100a}, {0x100a, 0x1005}};
    for (int index = 0; index < 8; ++index)
      if (index != left_out) run.add(turn[index % 3]);
    run.happen(thread_ended{.pc = 0x100e});
  }

  verification check() {
    code = run.make_resolver();
    return verify(*code, only_thread);
  }

  std::vector<break_reason> reasons() {
    std::vector<break_reason> found;
    for (const continuity_break& each : check().breaks) found.push_back(each.reason);
    return found;
  }

  std::map<std::uint64_t, std::uint64_t> runs_by_address() {
    code = run.make_resolver();
    std::map<std::uint64_t, std::uint64_t> runs;
    const execution_counts counts = count_execution(*code, {&only_thread, 1});
    for (const instruction_count& each : count_instructions(*code, counts.ranges).instructions)
      runs[each.at->address] += each.count;
    return runs;
  }

  built_trace run;
  std::optional<resolver> code;
};

class continuity_without : public continuity, public testing::WithParamInterface<int> {};

TEST_F(continuity, holds_for_a_true_trace) {
  run_whole_program();
  const verification found = check();
  EXPECT_EQ(found.branches, 8);
  EXPECT_EQ(found.break_count + found.without_code + found.ambiguous + found.gaps, 0);
}

TEST_P(continuity_without, any_one_record_breaks_there) {
  run_whole_program(GetParam());
  const verification found = check();
  ASSERT_EQ(found.break_count, 1);
  EXPECT_EQ(found.breaks[0].sequence, GetParam());
}
INSTANTIATE_TEST_SUITE_P(each, continuity_without, testing::Range(0, 8));

TEST_F(continuity, names_each_kind_of_break) {
  run.go(0x1005, 0x1011);
  run.go(0x1011, 0x1000, branch_kind::call);
  run.go(0x1003, 0x1010);
  run.go(0x1010, 0x100c);
  run.go(0x1011, 0x3000);
  run.go(0x3001, 0x1010);
  run.go(0x1005, 0x1010);
  EXPECT_THAT(reasons(), ElementsAre(break_reason::wrong_target, break_reason::wrong_kind,
                                     break_reason::off_boundary, break_reason::not_a_branch,
                                     break_reason::passed_branch, break_reason::no_code,
                                     break_reason::backwards));
}

TEST_F(continuity, goes_on_where_events_and_gaps_say) {
  run.happen(signal_delivered{.pc = 0x1005, .handler = 0x1010});
  run.go(0x1011, 0x100c);
  run.happen(signal_returned{0x100e, 0x1005});
  run.happen(pc_moved{0x1005, 0x1011});
  run.go(0x1011, 0x100e);
  run.add(gap{gap_reason::source_lost});
  run.go(0x1005, 0x1010);
  EXPECT_THAT(reasons(), IsEmpty());
  EXPECT_EQ(check().gaps, 1);
}

TEST_F(continuity, is_not_excused_by_lost_schedule_records) {
  run.add(gap{gap_reason::schedule_lost});
  run.go(0x1011, 0x100a);
  EXPECT_THAT(reasons(), ElementsAre(break_reason::passed_branch));
}

TEST_F(continuity, checks_a_repeated_step_again_after_its_middle_was_patched) {
  run.go(0x1005, 0x1010);
  run.go(0x1011, 0x1010);
  run.go(0x1011, 0x1010);
  run.save(0x1010, {0xc3});
  run.go(0x1011, 0x1010);
  EXPECT_THAT(reasons(), ElementsAre(break_reason::passed_branch));
}

TEST_F(continuity, counts_what_it_cannot_check) {
  run.happen(pc_moved{0x1000, 0x1800});
  run.go(0x1800, 0x1010);
  run.go(0x1010, 0x1010);
  run.save(0x1010, {0xc3}, 1);
  const verification found = check();
  EXPECT_EQ(found.without_code, 1);
  EXPECT_EQ(found.ambiguous, 1);
  EXPECT_EQ(found.break_count, 0);
}

TEST_F(continuity, decodes_32_bit_code_as_such) {
  run.save(0x1000, {0x06, 0xc3});  // push %es, which 64-bit mode lacks; ret
  run.go(0x1001, 0x1000);
  EXPECT_THAT(reasons(), ElementsAre(break_reason::bad_instruction));
  run.is_32_bit = true;
  EXPECT_THAT(reasons(), IsEmpty());
}

TEST_F(continuity, gives_exact_instruction_counts) {
  run_whole_program();
  EXPECT_THAT(runs_by_address(), ElementsAre(Pair(0x1000, 1), Pair(0x1005, 3), Pair(0x100a, 3),
                                             Pair(0x100c, 1), Pair(0x1010, 3), Pair(0x1011, 3)));
}

TEST_F(continuity, counts_no_instruction_twice_for_a_signal_and_none_across_a_gap) {
  run.happen(signal_delivered{.pc = 0x1005, .handler = 0x1011});
  run.go(0x1011, 0x100c);
  run.happen(signal_returned{0x100e, 0x1005});
  run.go(0x1005, 0x1010);
  run.add(gap{});
  run.go(0x1011, 0x100a);
  EXPECT_THAT(runs_by_address(),
              ElementsAre(Pair(0x1000, 1), Pair(0x1005, 1), Pair(0x100c, 1), Pair(0x1011, 1)));
}

TEST_F(continuity, counts_an_edge_apart_for_each_code_that_held_it) {
  for (int count = 0; count < 3; ++count) run.go(0x1011, 0x1011, branch_kind::ret);
  run.go(0x1011, 0x5000, branch_kind::ret);
  run.map(0x1000, 0x2000, "next");
  for (int count = 0; count < 5; ++count) run.go(0x1011, 0x1011, branch_kind::ret);
  code = run.make_resolver();
  const execution_counts counts = count_execution(*code, {&only_thread, 1});
  ASSERT_EQ(counts.edges.size(), 3);
  EXPECT_EQ(counts.edges[0].count, 3);
  EXPECT_EQ(counts.edges[2].count, 5);
  EXPECT_EQ(counts.edges[2].from->module->path, "next");
  EXPECT_EQ(counts.branches, 9);
}

}  // namespace
}  // namespace bts::test
