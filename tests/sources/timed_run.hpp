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
