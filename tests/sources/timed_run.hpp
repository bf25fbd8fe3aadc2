// SPDX-License-Identifier: MIT
// For the tests of times.
#pragma once

#include <sys/syscall.h>

#include <algorithm>
#include <string>
#include <vector>

#include <bts/time.hpp>
#include <bts/trace_file.hpp>

#include "file/scratch_folder.hpp"
#include "sources/harness.hpp"

namespace bts::testing {

inline command timed_subject(const std::string& what, long count = 0) {
  return {{subject_program("timed"), what, std::to_string(count)}, std::vector<std::string>{}};
}

inline std::vector<timed_syscall> calls_numbered(const thread_times& times, int number) {
  std::vector<timed_syscall> calls = times.system_calls();
  std::erase_if(calls, [number](const timed_syscall& call) { return call.number != number; });
  return calls;
}

// Fails the test unless the marks are in order, and give bounds to all the thread's records.
inline void expect_sound_times(const trace& source, thread_id thread) {
  const std::vector<time_mark> marks = times_of(source, thread).marks();
  const sequence_range held = source.records(thread).range();
  ASSERT_FALSE(marks.empty());
  EXPECT_TRUE(std::ranges::is_sorted(marks, {}, &time_mark::sequence));
  EXPECT_TRUE(std::ranges::is_sorted(marks, {}, &time_mark::time_ns));
  EXPECT_LE(marks.front().sequence, held.oldest);
  EXPECT_EQ(marks.back().sequence, held.total);
}

// Fails the test unless every call and return has a mark of its own.
inline void expect_timed_calls(const trace& source, thread_id thread) {
  const history records = source.records(thread);
  const thread_times times = times_of(source, thread);
  std::vector<bool> is_timed(records.size());
  for (const time_mark& mark : times.marks({records.range().oldest + 1, all_sequences.total}))
    if (mark.is_at_branch) is_timed.at(mark.sequence - 1 - records.range().oldest) = true;
  std::size_t calls = 0;
  for (auto each = records.begin(); each != records.end(); ++each) {
    if (!each->is_branch() || each->kind() < branch_kind::call) continue;
    ++calls;
    ASSERT_TRUE(is_timed[each.sequence() - records.range().oldest]) << each.sequence();
  }
  EXPECT_GT(calls, 0U);
}

// A writer to be a session's sink, or to save it with.
struct scratch_trace {
  test::scratch_folder folder;
  trace_writer writer = must(trace_writer::create(folder / "trace"));

  trace_file finish() {
    must(writer.finish());
    return must(trace_file::open(folder / "trace"));
  }
};

}  // namespace bts::testing
