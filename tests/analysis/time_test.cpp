// SPDX-License-Identifier: MIT
// Durations and the merge, on traces whose times are known exactly.
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <bts/durations.hpp>
#include <bts/merge.hpp>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

// outer calls inner twice. inner runs for 100 ns, makes a system call, and runs for 100 ns more.
class durations : public testing::Test {
 protected:
  static constexpr std::uint64_t outer = 0x1000, inner = 0x1100;

  void build(built_trace& run) {
    run.map(outer, outer + 0x1000);
    run.name("1000 100 outer");
    run.name("1100 100 inner");
    std::vector<time_mark> marks{{0, 1000}};
    std::vector<timed_syscall> calls;
    std::uint64_t now = 1000;
    const auto go = [&](std::uint64_t ns, std::uint64_t from, std::uint64_t to, branch_kind kind) {
      run.go(from, to, kind);
      marks.push_back({run.now(), now += ns, activity::running, true});
    };
    for (const std::uint64_t sleep : {5000, 20000}) {
      go(10, outer + 0x10, inner, branch_kind::call);
      go(100, inner + 1, inner + 8, branch_kind::jump);
      calls.push_back({.sequence = run.now(),
                       .start_ns = now,
                       .end_ns = now + sleep,
                       .number = SYS_read,
                       .result = sleep == 5000 ? -EAGAIN : 1,
                       .arguments = {7}});
      now += sleep;
      go(100, inner + 0x20, outer + 0x15, branch_kind::ret);
    }
    marks.push_back({run.now(), now + 3});
    timed = with_times(run, {{only_thread, thread_times(marks, calls)}});
    code.emplace(*timed, run.make_resolver());
  }

  built_trace whole;
  built_trace wrapped{2};
  std::unique_ptr<trace> timed;
  std::optional<resolver> code;
};

TEST_F(durations, a_call_tree_has_running_and_waiting_apart) {
  build(whole);
  const call_tree tree(*code, only_thread);
  EXPECT_EQ(tree.root().time, (time_spent{.running_ns = 423, .system_call_ns = 25000}));
  const call_node& callee = *tree.root().children.at(0)->children.at(0);
  EXPECT_EQ(callee.time, (time_spent{.running_ns = 400, .system_call_ns = 25000}));
  EXPECT_EQ(callee.longest_ns, 20200);
  EXPECT_EQ(callee.doubt_ns, 0);
}

TEST_F(durations, a_breakdown_runs_from_a_call_to_its_return) {
  build(whole);
  const time_breakdown first(*code, only_thread, 0, 2);
  EXPECT_TRUE(first.is_whole());
  EXPECT_EQ(first.top().entry->function->name, "inner");
  EXPECT_EQ(first.top().time, (time_spent{.running_ns = 200, .system_call_ns = 5000}));
  ASSERT_EQ(first.system_calls().size(), 1);
  EXPECT_EQ(first.system_calls()[0]->time_ns, 5000);
  EXPECT_EQ(first.system_calls()[0]->failures, 1);
  EXPECT_EQ(time_breakdown(*code, only_thread, 3, 5).top().time.total_ns(), 20200);
  EXPECT_EQ(time_breakdown(*code, only_thread, 3, UINT64_MAX).top().time.total_ns(), 20203);
  EXPECT_EQ(time_breakdown(*code, only_thread, 4, 1).top().time.total_ns(), 0);
}

TEST_F(durations, a_breakdown_says_when_its_start_is_overwritten) {
  build(wrapped);
  const time_breakdown rest(*code, only_thread, 0, 5);
  EXPECT_FALSE(rest.is_whole());
  EXPECT_EQ(rest.top().time.total_ns(), 20200);
}

TEST_F(durations, functions_have_their_own_time_and_that_with_callees) {
  build(whole);
  std::map<std::string, function_time> found;
  for_each_function_time(*code, {&only_thread, 1}, time_scope::with_callees,
                         [&](const function_time& each) { found[each.function->name] = each; });
  EXPECT_EQ(found["outer"].own, time_spent{.running_ns = 23});
  EXPECT_EQ(found["outer"].with_callees, (time_spent{.running_ns = 423, .system_call_ns = 25000}));
  EXPECT_EQ(found["inner"].own, (time_spent{.running_ns = 400, .system_call_ns = 25000}));
}

TEST_F(durations, system_calls_have_their_callers) {
  build(whole);
  std::vector<int> errors;
  for_each_system_call(*code, only_thread, all_sequences, [&](const located_syscall& found) {
    EXPECT_EQ(found.caller->function->name, "inner");
    EXPECT_EQ(found.descriptor, 7);
    errors.push_back(error_of(found.call));
  });
  EXPECT_EQ(errors, (std::vector{EAGAIN, 0}));
}

TEST_F(durations, a_trace_without_marks_has_no_times) {
  build(whole);
  resolver plain = whole.make_resolver();
  EXPECT_EQ(first_time(whole), std::nullopt);
  EXPECT_EQ(first_time(*timed), 1000);
  const time_breakdown found(plain, only_thread, 0, 5);
  EXPECT_EQ(found.top().time, time_spent{});
  EXPECT_EQ(found.top().branches, 5);
}

TEST(located_syscalls, are_each_visited_once_however_far_apart) {
  built_trace run;
  run.map(0x1000, 0x2000);
  run.name("1000 100 spin");
  for (int round = 0; round < 150'000; ++round) run.go(0x1010, 0x1008, branch_kind::jump);
  const std::vector<sequence_number> wanted{0, 5, 5, 32'773, 65'542, 140'000, 150'000};
  std::vector<timed_syscall> calls;
  calls.reserve(wanted.size());
  for (const sequence_number at : wanted)
    calls.push_back({.sequence = at, .start_ns = 2 * calls.size(), .end_ns = 2 * calls.size() + 1});
  const auto timed = with_times(run, {{only_thread, thread_times({}, calls)}});
  resolver code(*timed, run.make_resolver());
  std::vector<sequence_number> found;
  for_each_system_call(code, only_thread, all_sequences, [&](const located_syscall& each) {
    EXPECT_TRUE(each.caller && each.caller->function->name == "spin");
    found.push_back(each.call.sequence);
  });
  EXPECT_EQ(found, wanted);
}

// Three threads with the same records and random marks, against a comparison of all pairs.
TEST(merge, keeps_what_is_certain_and_flags_the_rest) {
  constexpr sequence_number records = 12;
  built_trace run;
  for (sequence_number index = 0; index < records; ++index) {
    if (index % 5 == 2) run.happen(pc_moved{});
    run.go(1, 2);
  }
  std::mt19937 random(1);
  std::size_t certain = 0;
  for (int round = 0; round < 400; ++round) {
    std::map<thread_id, thread_times> times;
    std::vector<thread_line> lines;
    for (const thread_id thread : {thread_id{0}, thread_id{1}, thread_id{2}}) {
      std::vector<time_mark> marks{{0, 1 + random() % 500}};
      while (marks.back().sequence < records)
        marks.push_back({std::min(records, marks.back().sequence + random() % 4),
                         marks.back().time_ns + random() % 100, activity::running,
                         random() % 3 == 0});
      times[thread] = thread_times(marks);
      lines.push_back({thread, timeline(run, thread)});
    }
    const merge_order order = round % 2 == 0 ? merge_order::by_item : merge_order::by_stretch;
    const bool is_backwards = round % 4 >= 2;
    std::vector<merged_item> items;
    merge_timelines(*with_times(run, times), lines, order,
                    is_backwards ? time_direction::newest_first : time_direction::oldest_first,
                    [&](const merged_item& next) { return items.push_back(next), true; });
    ASSERT_EQ(items.size(), 3 * (records + 2));
    if (is_backwards) std::ranges::reverse(items);
    if (order == merge_order::by_item) {
      ASSERT_TRUE(std::ranges::is_sorted(items, {}, [](auto& each) { return each.when.ns; }));
    }
    std::erase_if(items, [](const merged_item& each) { return each.item.happened; });
    for (const merged_item& one : items) {
      bool overlaps = false;
      for (const merged_item& other : items) {
        ASSERT_FALSE(&one < &other && other.when.precedes(one.when));
        ASSERT_FALSE(&one < &other && one.line == other.line &&
                     one.item.sequence >= other.item.sequence);
        overlaps |= one.line != other.line && !one.when.precedes(other.when) &&
                    !other.when.precedes(one.when);
      }
      ASSERT_EQ(one.is_order_certain, !overlaps) << "round " << round;
      certain += overlaps ? 0 : 1;
    }
  }
  EXPECT_GT(certain, 1000);
}

}  // namespace
}  // namespace bts::test
